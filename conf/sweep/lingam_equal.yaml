# @package _global_
# Equal noise variances, with nu far below beta: the covariance decides, and N* goes as 1/beta^4.
experiment: lingam
estimators: [minimax, likelihood_ratio]
grid:
  beta: [0.002, 0.005, 0.02, 0.05, 0.2]
  nu: 1e-6
  rho: 1
  sampler: counts
target: {level: 0.05, precision: 0.1}
