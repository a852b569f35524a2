experiment: intervals.Regression
estimators:
  - intervals.classical
  - intervals.sandwich
  - intervals.bootstrap
grid:
  n: [20, 100]
  gamma: [0.0, 1.0]
trials: 500
store: intervals.zarr
