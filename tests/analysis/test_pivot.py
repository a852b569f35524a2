"""The pivoted table in each format."""

import io

import pandas as pd
import pytest

from ratesweep.analysis.measures.pivot import Pivot
from ratesweep.tasks.errors import InputError


def measured(estimators=("b", "a"), sizes=(1000, 20), measures=("bias",)):
    names = ["estimator", "n", "grid.mean", "measure"]
    table = pd.MultiIndex.from_product([estimators, sizes, [0.5], measures], names=names)
    table = table.to_frame(index=False)
    return table.assign(value=(table.index - 1) / 10 + 0.0512, se=0.003)


def test_estimators_stand_side_by_side_and_what_is_constant_goes_in_the_caption():
    assert Pivot.of(measured()).text().splitlines() == [
        "bias (Monte Carlo error) at mean=0.5",
        "   n               b              a",
        "  20   0.051 (0.003)  0.251 (0.003)",
        "1000  -0.049 (0.003)  0.151 (0.003)",
    ]


@pytest.mark.parametrize(
    ("rows", "columns", "heading"),
    [
        ([], [], "measure,n,b,a"),
        (["estimator", "n"], [], "estimator,n,bias,mse"),
        ([], ["n"], "measure,estimator,n=20,n=1000"),
        (["mean"], ["measure"], "mean,n,estimator,bias,mse"),
        (["measure", "estimator", "n"], [], "measure,estimator,n,mean=0.5"),
    ],
)
def test_every_layout_has_every_entry_once(rows, columns, heading):
    text = Pivot.of(measured(measures=("bias", "mse")), rows, columns).csv()
    assert text.splitlines()[0] == heading
    entries = [
        entry for entry in pd.read_csv(io.StringIO(text)).values.ravel() if "(" in str(entry)
    ]
    assert sorted(entries) == sorted(f"{k / 10 - 0.0488:.3f} (0.003)" for k in range(8))


def test_a_parameter_that_moves_with_a_column_stays_beside_it():
    table = measured()
    table.insert(2, "rho", 1 / table["n"])
    pivot = Pivot.of(table, ["estimator"], ["n", "measure"])
    assert pivot.top == [["n=20", "n=1000"], ["rho=0.05", "rho=0.001"], ["bias", "bias"]]
    assert list(pivot.side) == ["estimator"]


def test_a_bad_layout_is_named():
    with pytest.raises(InputError, match="Did you mean 'estimator'"):
        Pivot.of(measured(), ["estimators"])
    with pytest.raises(InputError, match="n is named twice"):
        Pivot.of(measured(), ["n"], ["n"])


def test_latex_groups_its_headings():
    pivot = Pivot.of(measured(measures=("model_se",)), ["measure"], ["estimator", "n"])
    assert pivot.latex().splitlines() == [
        r"\begin{tabular}{lrrrr}",
        r"\toprule",
        r" & \multicolumn{2}{c}{b} & \multicolumn{2}{c}{a} \\",
        r"\cmidrule(lr){2-3} \cmidrule(lr){4-5}",
        r"measure & n=20 & n=1000 & n=20 & n=1000 \\",
        r"\midrule",
        r"model\_se & 0.051 (0.003) & $-$0.049 (0.003) & 0.251 (0.003) & 0.151 (0.003) \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize("layout", [{"rows": ["estimator"]}, {"columns": ["estimator"]}])
def test_labels_stay_text(layout):
    pivot = Pivot.of(measured(["=1+1", "_a_b|<i>*\n\\x%"]), **layout)
    assert "'=1+1" in pivot.csv()
    assert r"\_a_b\|\<i>\* \\x%" in pivot.markdown()
    assert r"\_a\_b\textbar{}\textless{}i\textgreater{}{*} \textbackslash{}x\%" in pivot.latex()
