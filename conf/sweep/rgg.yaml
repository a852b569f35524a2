# @package _global_
# The error should fall about as 1/n, down to a floor that depends on d.
experiment: rgg
estimators: [spectral]
grid:
  n: [250, 500, 1000, 2000, 4000]
  d: [8, 16, 32]
  density: 0.3
  spectrum: [isotropic, linear]
trials: 16
