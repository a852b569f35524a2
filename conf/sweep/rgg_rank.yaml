# @package _global_
# One direction that dominates lowers the stable rank, from 32 to 1.1, and lifts the floor.
experiment: rgg
estimators: [spectral]
grid:
  n: [250, 500, 1000, 2000, 4000]
  d: 32
  spectrum: spiked
  spike: [1, 2, 4, 8, 16]
trials: 12
