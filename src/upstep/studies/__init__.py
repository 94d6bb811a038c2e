"""The demo's synthetic applicants, and the paper's tables and figure."""
