"""Laws, limits, predictions and verdicts.

`table.fit` and `prediction.predict` are the ways in. They gather `points`, lay them out as `curves`
along `axes`, and ask `fits` for each law. The `model` is solved in `solution`, and `law` averages
its solutions. `verdicts` holds the result against the `theory`, and `wording` prints it.
`correlation` allows for the trials that the values of a vector metric share.
"""
