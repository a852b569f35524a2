"""Executors, which run blocks of trials in other processes."""
