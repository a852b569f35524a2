"""The figures of the report. `analysis.figures` draws four of them on a user's own axes.

`curves`, `scaling` and `phases` each draw one kind from a `view`, with the help of `style`, `frame`
and `mesh`. `gallery` chooses the report's figures, and cuts them into panels.
"""
