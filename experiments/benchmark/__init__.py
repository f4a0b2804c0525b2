"""Measures speed and memory, as ratios to baselines in the same run."""
