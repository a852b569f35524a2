# @package _global_
# N* goes as log(1/delta): the log of the error falls along a line in n.
experiment: lingam
estimators: [sobolev, likelihood_ratio]
grid:
  n: range(20000,80001,10000)
  beta: 0.05
  nu: 0.02
  rho: 0.5
  sampler: counts
trials: 20000
