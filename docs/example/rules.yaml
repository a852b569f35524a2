experiment: lingam
estimators: [own.third_moments, adaptive, sobolev]
grid:
  beta: 0.5
  nu: 0.1
  source: exponential
target: {level: 0.1, precision: 0.15}
store: rules.zarr
