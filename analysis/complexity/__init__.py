"""N* is the sample size at which a curve of means crosses a level.

`table` is the way in for a store's results, and `crossing` lists the steps of the method.
"""
