# @package _global_
# Theorem 3.1 where the covariances are equal: N* goes as 1/(beta nu)^2 as both go to 0.
experiment: lingam
estimators: [minimax, sobolev]
grid:
  beta: [0.001, 0.003, 0.01, 0.03, 0.1]
  nu: [0.0003, 0.001, 0.003, 0.01, 0.03]
  rho: 0.5
  sampler: counts
target: {level: 0.05, precision: 0.125}
