"""Someone else's results, as a tidy table: a row for each trial of each estimator in each cell.

`trials.read` is the way in, for `from_table` and for the command `import`. It has `columns` read
the values, `guess` find the parameters if none are named, `keys` check that each row is one trial,
`vectors` join a trial's rows along an axis, `names` name the variables, and `layout` place the
trials in a cube.
"""
