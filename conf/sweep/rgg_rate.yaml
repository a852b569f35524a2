# @package _global_
# Theorem 1, term by term: the error falls about as 1/n, to a floor that goes as 1/d.
experiment: rgg
estimators: [spectral]
grid:
  n: [1000, 1400, 2000, 2800, 4000, 5600, 8000]
  d: [16, 24, 32, 48]
  spectrum: [isotropic, linear]
trials: 12
