"""Scores: the scorecard, what it remembers of its reference rows, and its imports and exports."""
