"""Designs, which decide the trials to ask for next: a fixed grid, or searches for N*."""
