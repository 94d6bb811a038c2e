"""Reach and cheapest moves, on arrays: ideal, feasible, and the general solver."""
