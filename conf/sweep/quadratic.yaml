# @package _global_
# The graph paper's key step. With n at least 10 d^2, `uncentered` over `centered` grows with d.
experiment: quadratic
estimators: [centered, uncentered]
grid:
  n: [2560, 5120, 10240, 20480]
  d: [4, 8, 16]
trials: 20
