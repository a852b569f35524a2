# @package _global_
# Theorem 1, term by term: the error falls about as 1/n, to a floor that goes as 1/d.
experiment: rgg
estimators: [spectral]
grid:
  n: [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]
  d: [4, 8, 16, 32, 64]
  spectrum: [isotropic, linear]
trials: 32
