"""Slow, literal formulas from the two papers. They share no code with the product."""

import math
from itertools import product

import numpy as np
from scipy import stats
from scipy.special import eval_hermite


def point_kernels(s, t):
    """K_0 … K_3 between the points s and t."""
    delta = np.subtract.outer(s, t)
    m = [(-0.25) ** a * eval_hermite(2 * a, delta / 2) * np.exp(-(delta**2) / 4) for a in range(4)]
    return [sum(np.outer(s, t) ** (j - a) * m[a] for a in range(j + 1)) for j in range(4)]


def closed_form_score(s, t):
    """The O(n²) closed form of J."""

    def centred(kernel):
        return kernel - kernel.mean(axis=0) - kernel.mean(axis=1)[:, None] + kernel.mean()

    first, second = ([centred(k) for k in point_kernels(v, v)] for v in (s, t))
    return math.sqrt(sum((first[j] * second[k]).mean() for j in range(4) for k in range(4 - j)))


def feature_mean(s, t, nodes=48):
    """The mean of Ψ (Section 9) at Gauss–Hermite nodes, scaled so that its norm is Euclidean."""
    u, weights = np.polynomial.hermite.hermgauss(nodes)
    root = np.sqrt(weights / math.sqrt(math.pi))[:, None]
    indices = [(a, k) for a in range(4) for k in range(4 - a)]

    def features(v):
        waves = root * np.exp(1j * np.outer(u, v))
        return {(a, k): u[:, None] ** a * (1j * v) ** k * waves for a, k in indices}

    first, second = features(s), features(t)
    joint = {
        (i, j): first[i] @ second[j].T / len(s)
        for i, j in product(indices, indices)
        if sum(i) + sum(j) <= 3
    }
    return joint, *({i: f[i].mean(axis=1) for i in indices} for f in (first, second))


def defect_norm(mean):
    joint, first, second = mean
    return math.sqrt(
        sum((abs(z - np.outer(first[i], second[j])) ** 2).sum() for (i, j), z in joint.items())
    )


def flat(mean):
    return np.concatenate([z.ravel() for part in mean for z in part.values()])


def selector(means):
    """Proposition 9.1."""
    rank = math.ceil(2 * len(means) / 3)
    radii = [sorted(np.linalg.norm(own - other) for other in means)[rank - 1] for own in means]
    return radii.index(min(radii))


def robust_scores(x, y, blocks, lowest, highest):
    """Proposition 9.3."""

    def split(rows):
        size = len(rows) // blocks
        return rows[: size * blocks].reshape(blocks, size, -1)

    third = len(x) // 3
    means = split(np.c_[x * x, x * y, y * y][:third]).mean(axis=1)
    xx, xy, yy = means[selector(means)]
    values, vectors = np.linalg.eigh([[xx, xy], [xy, yy]])
    cov = vectors @ np.diag(np.clip(values, lowest / 2, 2 * highest)) @ vectors.T
    scores = []
    for cause, effect, matrix in ((x, y, cov), (y, x, cov[::-1, ::-1])):
        pairs = np.linalg.solve(np.linalg.cholesky(matrix), np.array([cause, effect])[:, third:])
        means = [feature_mean(*block.T) for block in split(pairs.T)]
        scores.append(defect_norm(means[selector([flat(mean) for mean in means])]))
    return scores


def regressions(x, y):
    """Equation 8.1 on a sample: the standardised regressor and residual, both ways."""
    return [
        (stats.zscore(a), stats.zscore(b - np.polyval(np.polyfit(a, b, 1), a)))
        for a, b in ((x, y), (y, x))
    ]


def entropy(u):
    """The approximation of Hyvärinen and Smith (2013), up to its constant."""
    gaussian = stats.norm.expect(lambda z: np.log(np.cosh(z)), lb=-30, ub=30)
    even = np.mean(np.logaddexp(u, -u) - math.log(2)) - gaussian
    return -79.047 * even**2 - 7.4129 * np.mean(u * np.exp(-(u**2) / 2)) ** 2


def sine_density(x, epsilon):
    """Proposition 5.2."""
    return stats.norm.pdf(x) * (1 + epsilon * (np.sin(x) - math.exp(1.5) / 2 * np.sin(2 * x)))


def dense_spectral(adjacency, d):
    """Equation 3, as an n × n matrix."""
    n = len(adjacency)
    p = np.clip(adjacency.sum() / (n * (n - 1)), n**-2, 1 - n**-2)
    centre = np.eye(n) - 1 / n
    matrix = centre @ (adjacency + p * np.eye(n)) @ centre / stats.norm.pdf(stats.norm.isf(p))
    values, vectors = np.linalg.eigh(matrix)
    return vectors[:, -d:] * values[-d:].clip(0) @ vectors[:, -d:].T


def dense_mse(estimate, points):
    """Definition 1, for points scaled to τ₂ = 1."""
    return ((estimate - points @ points.T) ** 2).mean()
