"""graspologic's time. It pins an old NumPy, so it runs in an environment of its own."""

import sys
import time

import numpy as np
from graspologic.embed import AdjacencySpectralEmbed

adjacency = np.load(sys.argv[1]).astype(float)
AdjacencySpectralEmbed(4).fit_transform(adjacency[:200, :200])
began = time.perf_counter()
AdjacencySpectralEmbed(int(sys.argv[2])).fit_transform(adjacency)
print(time.perf_counter() - began)
