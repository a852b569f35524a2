# @package _global_
# Theorem 3.1 where the covariances are equal: N* goes as 1/(beta nu)^2, over two decades of each.
# The corner with the least of both is left out: `minimax` would need an n above 1e13 there.
experiment: lingam
estimators: [minimax, sobolev]
grid:
  - {beta: [0.0002, 0.002, 0.02], nu: [0.003, 0.03], rho: 0.5, sampler: counts}
  - {beta: [0.002, 0.02], nu: 0.0003, rho: 0.5, sampler: counts}
target: {level: 0.05, precision: 0.1}
