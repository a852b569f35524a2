# @package _global_
# At rho = 0.5 only non-Gaussianity shows the direction: N* should go as 1/(beta nu)^2, and
# `covariance` is a control that must err half the time. The theorem is about small beta.
experiment: lingam
estimators: [sobolev, covariance]
grid:
  n: [2000, 4000, 8000, 16000, 32000, 64000, 128000]
  beta: [0.05, 0.1]
  nu: [0.015, 0.03]
  rho: 0.5
trials: 600
