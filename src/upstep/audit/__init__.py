"""Check a spec, audit and compare policies, monitor new batches, and write the report."""
