"""How often `lingam.direction` gives a verdict, how often it is right, and what it costs."""

import re
import sys
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from ratesweep.tasks.lingam import SOURCES, Direction, Lingam, direction

from timing import header, row

RULES = ["adaptive", "pairwise_entropy", "likelihood_ratio", "sobolev", "median_of_means"]
MULTIPLES = [0.5, 1, 2, 3, 4.5, 7, 10]  # of N*
rng = np.random.default_rng(0)
LAWS = {f"`{name}`": partial(law.draw, rng, nu=law.largest_nu) for name, law in SOURCES.items()} | {
    "Cauchy": rng.standard_cauchy,
    "a coin of 3%": lambda n: rng.permutation(np.r_[0, 1, rng.random(n - 2) < 0.03]),
}


def documented_complexities():
    """{(β, source): {rule: N*}}, from the table of `ONLY=rules`."""
    page = (Path(__file__).parents[2] / "docs" / "benchmarks.md").read_text()
    return {
        (float(beta), source): {
            rule: int(cell.split()[0].replace(",", ""))
            for rule, cell in zip(RULES, cells.split("|"), strict=False)
            if cell.strip() and rule != "likelihood_ratio"
        }
        for beta, source, cells in re.findall(r"^\| ([\d.]+) \| `(\w+)` \|(.*±.*)", page, re.M)
    }


def judged(pairs):
    """Without the pairs that are refused: a few rows of a discrete law can be collinear."""
    for x, y in pairs:
        if x.std() and y.std() and abs(np.corrcoef(x, y)[0, 1]) < 1 - 1e-9:
            yield direction(x, y)


def planted(trials, **setting):
    """Results on the hard pair, with the cause as x."""
    draws = (Lingam(**setting).sample(rng) for _ in range(trials))
    return judged((data.x, data.y) if forward else (data.y, data.x) for data, forward in draws)


def tally(results):
    """Samples, verdicts, wrong verdicts and samples said not to fit."""
    return np.sum([(1, r.decided, r.decided > r.forward, not r.model_fits) for r in results], 0)


def linear(cause, noise, slope=0.7):
    return cause, slope * cause + noise


def nulls():
    sizes = [100, 3000]
    pairs = {
        f"Gaussian, slope {slope}": lambda n, slope=slope: linear(*rng.normal(size=(2, n)), slope)
        for slope in (0.5, 3)
    } | {f"Independent, {k}": lambda n, law=law: (law(n), law(n)) for k, law in LAWS.items()}
    header("Undecided, of 500", *(f"n = {n:,}" for n in sizes))
    for name, pair in pairs.items():
        counts = [tally(judged(pair(n) for _ in range(500))) for n in sizes]
        row(name, *(f"{1 - verdicts / samples:.1%}" for samples, verdicts, *_ in counts))


def crossing(sizes, shares):
    """Where the share of verdicts first reaches 0.9."""
    at = next((k for k, share in enumerate(shares) if share >= 0.9), None)
    return np.interp(0.9, shares[at - 1 : at + 1], sizes[at - 1 : at + 1]) if at else np.nan


def sources(table):
    pooled = defaultdict(int)
    header(
        *("β", "Source", "Decided rightly at 10 N*", "Wrong verdicts, all n", "n for 90%"),
        "`rows_needed` over that: median (10%–90%)",
    )
    for (beta, source), complexities in table.items():
        nu = SOURCES[source].largest_nu * (0.3 if beta == 0.05 else 1)
        nu = 0.0197 if (beta, source) == (0.05, "sine") else nu
        sizes = [max(int(multiple * complexities["adaptive"]), 10) for multiple in MULTIPLES]
        counts, estimates = [], []
        for multiple, n in zip(MULTIPLES, sizes, strict=True):
            trials = 100 if multiple == 10 or n < 1000 else 20
            results = list(planted(trials, n=n, beta=beta, nu=nu, source=source))
            counts.append(tally(results))
            pooled[f"n = {multiple} N*"] += counts[-1]
            if multiple in (1, 2):
                estimates += [r.rows_needed for r in results if not r.decided and r.rows_needed]
        samples, verdicts, wrong, _ = np.transpose(counts)
        reached = crossing(sizes, verdicts / samples)
        spread = np.quantile(np.divide(estimates or np.nan, reached), [0.5, 0.1, 0.9])
        row(
            *(beta, f"`{source}`", f"{(verdicts - wrong)[-1] / samples[-1]:.0%}"),
            *(f"{wrong.sum()} of {verdicts.sum()}", f"{float(f'{reached:.2g}'):,.0f}"),
            "{:.1f} ({:.1f}–{:.1f})".format(*spread) if len(estimates) >= 10 else "mostly None",
        )
    return pooled


def verdicts(pooled):
    for beta, weight in [(0.02, 1), (0.05, 1), (0.1, 0.3), (0.5, 0.1)]:
        pooled[f"n = 300, β = {beta}, weight {weight}"] = sum(
            tally(planted(100, n=300, beta=beta, nu=weight * law.largest_nu, source=source))
            for source, law in SOURCES.items()
        )
    header("All sources", "Samples", "Verdicts", "Wrong", "Said not to fit")
    for name, (*counts, misfits) in (pooled | {"Pooled": sum(pooled.values())}).items():
        row(name, *(f"{count:,}" for count in counts), f"{misfits / counts[0]:.1%}")


def real_data():
    def spoiled(x, y):
        y[:: len(y) // 3] += 30
        return x, y

    def misrecorded(x, y):
        return spoiled(y, x)[::-1]

    pairs = {  # of three uniforms with variance 1
        "Common cause": lambda a, b, c: (a + c, b + c),
        "Common cause, skewed": lambda a, b, c: (a + c**2, b / 2 + c**2),
        "Curve": lambda a, b, c: (a, a + 0.3 * a**2 + b),
        "Uneven noise": lambda a, b, c: (a, a + (1 + 0.3 * a) * b),
        "Outliers in the cause alone": lambda a, b, c: misrecorded(*linear(a, b)),
        "Both rounded to 1": lambda a, b, c: np.round(linear(a, b)),
        "Both rounded to 0.1": lambda a, b, c: np.round(linear(a, b), 1),
        "Model: as it is": lambda a, b, c: linear(a, b),
        "Model: binary cause": lambda a, b, c: linear(a > 0, b, 2),
        "Model: integers": lambda a, b, c: linear(np.round(a), np.round(b), 1),
        "Model: outliers in the noise": lambda a, b, c: spoiled(*linear(a, b)),
        "Model: Cauchy noise": lambda a, b, c: linear(a, np.tan(b * np.pi / 12**0.5)),
    }
    trials = {300: 100, 3000: 50, 100_000: 20}
    header("No fit / x → y / y → x, in %", *(f"n = {n:,} ({k} samples)" for n, k in trials.items()))
    for name, pair in pairs.items():
        cells = []
        for n, count in trials.items():
            drawn = (pair(*rng.uniform(-(3**0.5), 3**0.5, (3, n))) for _ in range(count))
            samples, decided, wrong, misfits = tally(judged(drawn))
            shares = np.array([misfits, decided - wrong, wrong]) * 100 / samples
            cells.append("{:.0f} / {:.0f} / {:.0f}".format(*shares))
        row(name, *cells)


def before_and_after(pairs):
    """Verdicts in %, for x → y and for y → x: by independence alone, and by all three tests."""
    counts, samples = np.zeros((2, 2)), 0
    for result in judged(pairs):
        samples += 1
        guess, opposite = result._fits
        passed = guess if guess.misfit == "dependence" else guess._replace(misfit=None)
        with patch.object(Direction, "_fits", (passed, opposite)):
            before = replace(result).decided
        counts[0 if result.forward else 1] += before, result.decided
    return 100 * counts / samples


def curves():
    """The tests for a curve and for uneven spread were designed on the first model alone."""
    models = {
        "exp(0.4(x + 0.8z))": lambda x, z: np.exp(0.4 * (x + 0.8 * z)),
        "exp(0.25(x + 0.5z))": lambda x, z: np.exp(0.25 * (x + 0.5 * z)),
        "(4 + x + z)²": lambda x, z: (4 + x + z) ** 2,
        "sinh(x + 0.8z)": lambda x, z: np.sinh(x + 0.8 * z),
        "tanh(0.7(x + z))": lambda x, z: np.tanh(0.7 * (x + z)),
        "x + 0.25x² + z": lambda x, z: x + 0.25 * x**2 + z,
        "x + 0.2x³ + z": lambda x, z: x + 0.2 * x**3 + z,
        "x + exp(0.3x)·z": lambda x, z: x + np.exp(0.3 * x) * z,
        "x + √(0.3 + 0.5x²)·z": lambda x, z: x + np.sqrt(0.3 + 0.5 * x**2) * z,
        "Poisson, mean exp(1 + 0.5x)": lambda x, z: rng.poisson(np.exp(1 + 0.5 * x)),
    }
    sizes = [100, 200, 500]
    header("y", *(f"n = {n}" for n in sizes))
    for index, (name, model) in enumerate(models.items()):
        cells = []
        for n in sizes:
            drawn = (rng.normal(size=(2, n)) for _ in range(400 if index else 2000))
            _, wrong = before_and_after((x, model(x, z)) for x, z in drawn)
            cells.append("{:.1f} → {:.1f}".format(*wrong))
        row(name, *cells)


def power():
    """What the tests for a curve and for uneven spread cost where the model is true."""
    trials = {100: 400, 300: 400, 3000: 300, 50_000: 100}
    header("Cause and noise", *(f"n = {n:,} ({k} samples)" for n, k in trials.items()))
    for name, law in (LAWS | {"Lognormal": lambda n: rng.lognormal(size=n)}).items():
        cells = []
        for n, count in trials.items():
            right, _ = before_and_after(linear(law(n), law(n), 1) for _ in range(count))
            cells.append("{:.1f} → {:.1f}".format(*right))
        row(name, *cells)


def cost():
    header("A million rows", "`forward`", "All the rest")
    for name in ("`uniform`", "`student_t`", "Cauchy"):
        x, y = linear(LAWS[name](10**6), LAWS[name](10**6))
        began = time.process_time()
        result = direction(x, y)
        guessed = time.process_time()
        _ = result.confidence, result.reason, result.beta, result.nu, result.rows_needed
        row(name, *(f"{1e3 * s:.0f} ms" for s in np.diff([began, guessed, time.process_time()])))


def worst_cases(table):
    header("Method", "Its N* over the best method's, at worst")
    for rule in next(iter(table.values())):
        row(f"`{rule}`", f"{max(cell[rule] / min(cell.values()) for cell in table.values()):.1f}")


table = documented_complexities()
SECTIONS = {
    "methods": lambda: worst_cases(table),
    "sources": lambda: verdicts(sources(table)),
    "real_data": real_data,
    "curves": curves,
    "power": power,
    "cost": cost,
    "nulls": nulls,
}
for section in sys.argv[1:] or SECTIONS:
    # Each section starts the stream again, so that it prints the same when it runs alone.
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
    SECTIONS[section]()
print(f"\n{time.process_time():.0f} s of CPU")
