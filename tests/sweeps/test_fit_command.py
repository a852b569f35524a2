"""`ratesweep fit` on real stores."""

import csv
import io
import json
import re

import pytest

from ratesweep import analysis, sweeps
from ratesweep.sweeps import InputError

from studies import STORE, edit

pytestmark = pytest.mark.usefixtures("ray", "study")

WIDE = ["grid.n=4,16,64,256,1024", "grid.sigma=0.125,0.25,0.5,1", "trials=200"]


def declare(limits):
    edit("study.py", "    metrics =", f"    limits = {limits}\n    metrics =")


def test_limits_are_stored_and_change_no_result(command):
    assert analysis.fit(sweeps.run("study.yaml", WIDE))["limit"].tolist() == ["n→∞", ""] * 2
    assert "sigma→0" in command("fit", STORE, "--limit", "sigma=0")[1]
    declare('{"sigma": 0}')
    code, out, err = command("run", "study.yaml", *WIDE)
    assert code == 0
    assert "0 to run" in err
    assert "sigma→0" in out


@pytest.mark.parametrize(
    ("limits", "message"), [('{"sgima": 0}', "sigma"), ('{"sigma": 1}', "must be 0 or inf")]
)
def test_a_bad_limit_is_refused_before_the_run(limits, message):
    declare(limits)
    with pytest.raises(InputError, match=f"Location.limits .*{message}"):
        sweeps.run("study.yaml")


def test_predictions_and_expressions_in_every_format(command):
    results = sweeps.run("study.yaml", WIDE)
    asked = ["fit", STORE, "estimator=mean", "sigma=1", "--predict", "n=1e5"]
    (row,) = json.loads(command(*asked, "--format", "json")[1])
    assert row["low"] < 1e-5 < row["high"]
    assert "Predicted mean squared_error" in command(*asked)[1]
    assert r"\begin{tabular}" in command(*asked, "--format", "latex")[1]

    asked = ["fit", STORE, "--against", "n/sigma**2", "--format"]
    rows = list(csv.DictReader(io.StringIO(command(*asked, "csv")[1])))
    expected = analysis.fit(results, against="n/sigma**2")["exponent"]
    assert [float(row["exponent"]) for row in rows] == expected.tolist()
    assert expected.tolist() == pytest.approx([-1, -1], abs=0.03)
    assert r"$\to$" in command("fit", STORE, "--format", "latex")[1]


def test_tables_fit_a_terminal_with_the_digits_that_their_errors_support(command):
    estimators = "estimators=[mean,trim10,study.resampled,study.fragile]"
    printed = [
        command(*arguments)[1]
        for arguments in (
            ["run", "study.yaml", estimators, *WIDE],
            ["status", STORE],
            ["query", STORE, "--baseline", "mean"],
            ["fit", STORE, "--level", "0.002"],
            ["fit", STORE, "--against", "n/(sigma**2*log(1+sigma)/log1p(sigma))"],
            ["fit", STORE, "--predict", "n=1e4,1e6"],
        )
    ]
    assert all(printed)
    assert max(len(line) for text in printed for line in text.splitlines()) <= 80
    errors = re.findall(r"± ([\d.]+)", printed[0])
    assert errors
    assert {len(error.replace(".", "").lstrip("0")) for error in errors} <= {1, 2}


def test_a_coverage_is_not_said_to_fall_to_a_level(command):
    edit("study.py", '"error")', '"error", "cover")')
    cover = '"cover": abs(estimate) < 1.96 * self.sigma / self.n**0.5'
    edit("study.py", "estimate - truth}", f"estimate - truth, {cover}}}")
    sweeps.run("study.yaml")
    out = command("fit", STORE, "--metric", "cover")[1]
    assert "Exponents of cover" in out
    assert "falls to" not in out


def test_the_graph_theorem_says_nothing_of_the_density():
    grid = ["grid.n=100,200,400,800", "grid.d=4", "grid.spectrum=isotropic", "trials=20"]
    table = analysis.fit(sweeps.run("rgg", [*grid, "grid.density=0.2,0.3,0.4"]))
    assert set(table.query("parameter == 'density'")["verdict"]) == {"no theory"}
