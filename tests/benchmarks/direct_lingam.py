"""DirectLiNGAM's times, as JSON. It pins an old SciPy, so it runs in an environment of its own."""

import json
import sys

import lingam
import numpy as np

from timing import best


def bare(table):
    """Its formula alone, in lean NumPy."""

    def entropy(u):
        even, odd = np.log(np.cosh(u)).mean() - 0.37457, (u * np.exp(-u * u / 2)).mean()
        return -79.047 * even**2 - 7.4129 * odd**2

    x, y = ((column - column.mean()) / column.std() for column in table.T)
    r = x @ y / len(x)
    q = np.sqrt(1 - r * r)
    return entropy(y) + entropy((x - r * y) / q) - entropy(x) - entropy((y - r * x) / q)


data = np.load(sys.argv[1])
print(json.dumps([best(lambda: lingam.DirectLiNGAM().fit(data)), best(lambda: bare(data))]))
