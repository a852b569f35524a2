# @package _global_
# The phase change at beta^2 = 1 - rho, which is beta = 0.1. `minimax` switches branch a little
# later, at 0.1105, where the two signals are equal.
experiment: lingam
estimators: [minimax, likelihood_ratio]
grid:
  beta: [0.025, 0.05, 0.1, 0.11, 0.111, 0.125, 0.15, 0.2, 0.3, 0.45]
  nu: 0.02
  rho: 0.99
  sampler: counts
target: {level: 0.05, precision: 0.1}
