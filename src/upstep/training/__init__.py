"""The objective as sums over row partitions, the optimiser, and the frontier."""
