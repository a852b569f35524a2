"""The readers of people's own files, for the commands `direction` and `recover`.

The two ways in are `pairs.read_pair` and `graphs.read_graph`. Both read a text table through
`sweeps.tabular`, and follow its rule of never guessing in silence.
"""
