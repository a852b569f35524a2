# @package _global_
# The vertices that an error of 0.15 takes, at dimensions whose floor is well below that.
experiment: rgg
estimators: [spectral]
grid:
  d: [16, 32, 64, 128, 256]
  spectrum: [isotropic, linear]
target: {level: 0.15, precision: 0.05}
