"""Baseline programs, optimised for speed: `train SRC MODEL`, `predict SRC MODEL DST`."""
