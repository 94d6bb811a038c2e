"""Read and write files, summarise columns, and turn frames into arrays and back."""
