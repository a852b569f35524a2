"""Intervals from 40 checkpoints of shared trajectories, and of quantiles of heavy-tailed errors.

python checkpoints.py [repetitions]

No constant was chosen on these recursions. The control is the same fit of the same numbers, as if
each checkpoint had trials of its own. True local slopes, predictions and levels come from the mean
or the median of all the trajectories.

Polyak averaging from afar is a known miss: within 1,000 steps its true slope moves away from the
limit, and independent cells miss it too. The start at the optimum was added once that was seen.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd

import recursions
from recursions import HEAVY_TAILED, HELD_OUT, SCALES, SPACINGS
from timing import header, row

REPEATS = int(sys.argv[1]) if len(sys.argv) > 1 else 100
TRIALS = (20, 100, 1000)
DESIGNS = list(product(SPACINGS, TRIALS))
TITLES = [f"{spacing}, {trials:,} trials" for spacing, trials in DESIGNS]
QUANTILES = {"median(abs(loss))": 0.5, "q90(abs(loss))": 0.9}


def of_recursion(name):
    recursion, outcomes = HELD_OUT[name], []
    pool = recursion.pool(max(TRIALS) * REPEATS, seed=2)
    truth = recursions.true_values(recursion, pool)
    # A scale turns a 0/1 metric into another kind, and above a floor it is fitted term by term.
    has_scale = recursion.measure == "loss" and pool.nunique().min() > 2 and not recursion.floor
    for spacing, trials in DESIGNS:
        studies = recursions.studies(pool, spacing, trials, REPEATS)
        for control in (False, True):
            design = {"name": name, "spacing": spacing, "trials": trials, "control": control}
            for study in studies:
                results = (recursions.as_if_independent if control else recursions.shared)(study)
                outcome = recursions.of_exponent(recursion, results, truth)
                outcome |= recursions.of_complexity(recursion, results, truth)
                if not control:
                    outcome |= recursions.of_prediction(recursion, results, truth)
                answers = {"answers": "limit" in outcome, "locates": "n_star" in outcome}
                outcomes.append(design | outcome | answers)
            for last in range(len(SCALES), REPEATS + 1, len(SCALES)) if has_scale else ():
                cells = studies[last - len(SCALES) : last]
                outcomes.append(design | recursions.of_scale(cells, ignoring_correlation=control))
    return pd.DataFrame(outcomes)


def of_heavy_tails(name, measure):
    rng = np.random.default_rng(2)
    truth = recursions.true_quantiles(name, QUANTILES[measure], rng, 100_000)
    return pd.DataFrame(
        {"name": name, "measure": measure, "trials": trials}
        | recursions.of_heavy_tails(name, measure, trials, rng, truth)
        for trials in TRIALS
        for _ in range(REPEATS)
    )


def both(table, column, form, statistic="mean"):
    """Return a figure for each design, and in brackets the control's."""
    figures = (
        table[column]
        .astype(float)
        .groupby([table[key] for key in ("spacing", "trials", "control")])
    )
    texts = figures.agg(statistic).map(lambda value: "-" if np.isnan(value) else f"{value:{form}}")
    return [f"{texts[*design, False]} ({texts[*design, True]})" for design in DESIGNS]


def print_checkpoints(table):
    header("With the control in brackets", *TITLES)
    for title, column, *style in [
        ("There is an exponent", "answers", ".0%"),
        ("The limit covers", "limit", ".1%"),
        ("… median half-width", "width", ".3f", "median"),
        ("The slope of an exact power covers", "slope", ".0%"),
        ("… median half-width", "slope_width", ".3f", "median"),
        ("… its lack of fit is under 0.05", "misfit", ".0%"),
        ("Local slopes cover", "local", ".1%"),
        ("A floor covers", "floor", ".0%"),
        ("A prediction at 4 times covers", "predicted", ".1%"),
        ("N* is located", "locates", ".0%"),
        ("N* covers", "n_star", ".1%"),
        ("… median factor each way", "n_star_width", ".2f", "median"),
        ("An exponent pooled over the steps covers", "pooled", ".0%"),
        ("… median half-width", "pooled_width", ".3f", "median"),
        ("… it is split into a row a step", "split", ".0%"),
    ]:
        row(title, *both(table, column, *style))
    for title, *figure in [
        ("The limit covers", "limit", ".0%"),
        ("Median half-width", "width", ".2f", "median"),
    ]:
        header(title, *TITLES)
        for name, part in table.groupby("name", sort=False):
            row(name, *both(part, *figure))


def print_heavy_tails(table):
    """Print what independent cells give. With 20 trials, q90 is refused."""
    header(
        "Error", "Measure", "Trials", "Limit covers", "Half-width", "N* covers", "Prediction covers"
    )
    for design, part in table.dropna(subset="limit").groupby(["name", "measure", "trials"]):
        limit, *others = (
            f"{part[column].mean():.0%}" for column in ("limit", "n_star", "predicted")
        )
        row(*design, limit, f"{part['width'].median():.2f}", *others)


if __name__ == "__main__":
    with ProcessPoolExecutor() as workers:
        print_checkpoints(pd.concat(workers.map(of_recursion, HELD_OUT), ignore_index=True))
        cases = zip(*product(HEAVY_TAILED, QUANTILES), strict=True)
        print_heavy_tails(pd.concat(workers.map(of_heavy_tails, *cases)))
