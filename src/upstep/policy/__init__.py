"""The published rule: decide, respond, flipsets, reasons, its figures by group, its file."""
