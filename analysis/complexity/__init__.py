"""N*: the sample size at which a curve of means crosses a level."""
