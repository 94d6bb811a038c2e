"""Encode records and frames strictly, share work among parts, and summarise and draft from tables."""
