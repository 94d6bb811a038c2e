"""Read the rules of other libraries, and tables of coefficients or points."""
