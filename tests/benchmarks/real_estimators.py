"""Limits, floors, predictions and verdicts on real estimators, in 100 seeded repetitions."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import pandas as pd

import limits
import textbook
from timing import header, row

REPEATS = 100
DESIGNS = list(product((8, 13), (300, 10_000)))
TITLES = [f"{count} values, {trials:,} trials" for count, trials in DESIGNS]


def by_design(table, column, statistic="mean"):
    return table.groupby(["values", "trials"])[column].agg(statistic).tolist()


def both(table, column, form, statistic="mean"):
    """With the theory, and in brackets without it."""
    given, alone = (
        by_design(table[table["theory"] == t], column, statistic) for t in (True, False)
    )
    return [f"{a:{form}} ({b:{form}})" for a, b in zip(given, alone, strict=True)]


if __name__ == "__main__":
    cases = [(name, *design, REPEATS) for name in textbook.ALL for design in DESIGNS]
    with ProcessPoolExecutor() as pool:
        table = pd.concat(pool.map(limits.outcomes, *zip(*cases, strict=True)))
    given = table[table["theory"]]

    header("", *TITLES)
    row("The limit covers", *both(table, "covers", ".1%"))
    row("… on those held out", *both(table[table["law"].isin(textbook.HELD_OUT)], "covers", ".1%"))
    row("The slope covers", *both(table, "slope_covers", ".0%"))
    row("Median half-width", *both(table, "half_width", ".3f", "median"))
    row(f"A prediction at {textbook.FARTHER} times covers", *both(table, "predicted", ".1%"))
    row("A floor covers", *both(table, "floor", ".1%"))
    row("The true rate is refuted", *map("{:.1%}".format, by_design(given, "refuted")))
    caught = map("{:.1%}".format, by_design(given, "caught"))
    row(f"A rate that is off by {limits.OFF_BY} is refuted", *caught)

    header("Estimator", "Rate", *TITLES, "Half-width at the last", "Off-rate refuted there")
    for name, part in table.groupby("law", sort=False):
        width, caught = both(part, "half_width", ".3f", "median"), by_design(part, "caught")
        rate = f"{textbook.ALL[name].exponent:g}".replace("-", "−")
        row(
            name.replace("|", "\\|"),
            rate,
            *both(part, "covers", ".0%"),
            width[-1],
            f"{caught[-1]:.0%}",
        )
