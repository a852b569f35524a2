# @package _global_
# The vertices that an error of 0.15 takes, at dimensions whose floor is far below that.
experiment: rgg
estimators: [spectral]
grid:
  d: [48, 64, 96, 128]
  spectrum: [isotropic, linear]
target: {level: 0.15, precision: 0.05}
