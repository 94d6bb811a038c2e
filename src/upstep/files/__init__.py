"""Turn a file, as people save it, into typed columns, and write outputs whole."""
