experiment: own.Density
estimators: [own.kernel]
grid:
  n: [1000, 3000, 10000, 30000]
trials: 600
store: density.zarr
