"""Hash labelled rows, so that neither their order nor how they are stored or cut into parts matters.

A table's hash is the sum of its rows', modulo `HASHES`. Saved models hold it, so it must never change.
"""

from hashlib import sha256

import numpy as np

from upstep.spec import Spec

HASHES = 2**64
BLOCK_CELLS = 2**15  # rows are hashed in blocks that stay in the cache


def mix(numbers: np.ndarray) -> np.ndarray:
    """Stir the bits of whole numbers, with the SplitMix64 mixer."""
    mixed = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def hash_rows(spec: Spec, values: np.ndarray, favorable: np.ndarray, weights: np.ndarray) -> int:
    """Hash each row's encoded values, label and weight together. Rows without labels have the hash 0."""
    names = [*spec.features, "\0weight"]
    keys = np.array([int.from_bytes(sha256(name.encode()).digest()[:8]) | 1 for name in names], np.uint64)
    # Training may drop an empty pool of rare categories, so a pooled one counts as one that is not known.
    pools = [(j, f.position(f.other)) for j, f in enumerate(spec.features.values()) if f.other is not None]
    total, size = 0, max(256, BLOCK_CELLS // len(keys))
    for start in range(0, len(favorable), size):
        rows = slice(start, start + size)
        cells = np.vstack([values[rows].T, weights[rows]])
        for column, pool in pools:
            cells[column, cells[column] == pool] = -1
        cells += 0.0  # a zero has two signs, and NaN many forms
        cells[np.isnan(cells)] = -np.inf
        bits = cells.view(np.uint64)
        bits ^= bits >> np.uint64(32)
        bits *= keys[:, None]
        bits ^= bits >> np.uint64(32)
        total += int(mix(bits.sum(axis=0) + favorable[rows]).sum())
    return total % HASHES
