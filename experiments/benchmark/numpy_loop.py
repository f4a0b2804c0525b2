"""Fixed share as a plain NumPy loop over rounds. As a program, it takes CELLS SEEDS ROUNDS."""

import sys

import numpy as np

EXPERTS, SWITCHES, BEST, REST, ALPHA = 8, 4, 0.2, 0.7, 1e-3


def final_losses(cells: int, seeds: int, rounds: int) -> np.ndarray:
    """Return the final losses of all cells and seeds, with no oracle, bound or checkpoint."""
    rng = np.random.default_rng(0)
    kept = np.exp(-np.geomspace(0.05, 0.4, cells))[:, None]
    means = np.where(np.eye(EXPERTS), BEST, REST)[:, :, None, None]
    weights, total = np.full((EXPERTS, cells, seeds), 1 / EXPERTS), np.zeros((cells, seeds))
    for t in range(rounds):
        losses = rng.random((EXPERTS, 1, seeds)) < means[t * (SWITCHES + 1) // rounds]
        total += (weights * losses).sum(axis=0)
        weights *= np.where(losses, kept, 1)
        weights *= (1 - ALPHA) / weights.sum(axis=0)
        weights += ALPHA / EXPERTS
    return total


if __name__ == "__main__":
    final_losses(*map(int, sys.argv[1:]))
