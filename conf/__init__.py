"""Hydra configuration: the defaults, the presets under `sweep/` and `cluster/`."""
