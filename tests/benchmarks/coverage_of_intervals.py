"""The share of 95% intervals that cover a planted truth, in 500 seeded repetitions."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import calibration
from timing import header, row

REPEATS = 500


def shares(seed, law, noise):
    fixed = {} if law == "probit" else calibration.on_a_grid(law, noise, REPEATS, seed)
    found = calibration.after_a_search(law, noise, REPEATS, seed)
    cells = (*(fixed.get(name) for name in ("n", "floor", "N*")), found["N*"], found["d"])
    return [law, noise, *(f"{x:.1%}" if x else "" for x in cells), f"{found['trials']:,.0f}"]


if __name__ == "__main__":
    cases = [("probit", "binary"), *product(calibration.LAWS, calibration.NOISES)]
    grid = ("Grid: exponent in n", "Grid: the floor's in d", "Grid: N*")
    header("Law", "Metric", *grid, "Search: N*", "Search: exponent", "Median trials")
    with ProcessPoolExecutor() as pool:
        for cells in pool.map(shares, range(100, 200), *zip(*cases, strict=True)):
            row(*cells)
    thin = [("binary", 100), ("binary", 1000), ("chi-square", 10), ("lognormal", 30)]
    header("Law", *(f"{noise}, {trials:,} trials" for noise, trials in thin))
    for law in calibration.SHALLOW:
        found = (calibration.on_a_thin_grid(law, *one, 4 * REPEATS, 200) for one in thin)
        row(law, *(f"{covered:.0%} of {located:.0%}" for located, covered in found))
