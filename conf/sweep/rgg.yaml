# @package _global_
# The error should fall about as 1/n, down to a floor that depends on d.
experiment: rgg
estimators: [spectral]
grid:
  n: [64, 128, 256, 512, 1024, 2048, 4096, 8192]
  d: [4, 8, 16, 32, 64]
  density: 0.3
  spectrum: [isotropic, linear]
trials: 12
