"""Computes studies in chunks, which can be stored, resumed, summarised or sent to a cluster."""
