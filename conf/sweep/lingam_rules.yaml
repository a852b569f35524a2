# @package _global_
# Every rule against the lower bound, in a setting where each of them can find the direction.
experiment: lingam
estimators:
  [minimax, covariance, median_of_means, sobolev, adaptive, pairwise_entropy, likelihood_ratio]
grid:
  beta: 0.05
  nu: 0.02
  rho: 1
  sampler: counts
target: {level: 0.05, precision: 0.1}
