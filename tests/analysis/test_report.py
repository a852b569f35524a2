import base64
import inspect
import json
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from ratesweep import analysis, sweeps
from ratesweep.analysis import figures, targets
from ratesweep.analysis.measures import summary
from ratesweep.tasks.errors import InputError

import planted

LADDER = np.rint(100 * 2 ** np.arange(0, 12, 0.5))
SIGNALS = np.array([0.1, 0.2, 0.4, 0.8])


def needed(signal, scale=1.0):
    """Return the planted N*, whose constant is 9 times as large in the second regime."""
    return scale * np.where(signal > 0.3, 900, 100) / signal**2


def exact(law, axes, theory=None):
    """Return results with two trials a cell, at 1 ± 0.001 times the law."""
    return planted.dataset(lambda shape, **at: law(**at) * [0.999, 1.001], axes, 2, theory)


def two_regimes(n=LADDER, scale=(1.0,)):
    return exact(
        lambda n, signal, scale: 0.05 * needed(signal, scale) / n,
        {"n": n, "signal": SIGNALS, "scale": list(scale)},
        lambda n, signal, scale: {
            "sample_complexity": scale / signal**2,
            "regime": signal > 0.3,
            "hellinger": signal**2 / 100,
        },
    )


def drawn(figure, results, *arguments, **options):
    return figure(Figure().subplots(), results, *arguments, **options)


def artists(ax, gid):
    return ax.findobj(lambda artist: artist.get_gid() == gid)


def points(ax, gid):
    return np.concatenate([line.get_xydata() for line in artists(ax, gid)])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def words_in_figures(self):
        images = [link.split(",")[1] for link in self.links if link.startswith("data:image")]
        trees = [ElementTree.fromstring(base64.b64decode(image)) for image in images]
        return {text for tree in trees for text in tree.itertext()}


@pytest.mark.parametrize("scale", ["log", "linear"])
def test_error_curves_have_wilson_bands_and_put_no_error_at_its_upper_limit(scale):
    counts = np.array([40, 10, 2, 0])
    results = planted.dataset(
        lambda shape, n: np.arange(100) < counts[:, None], {"n": [10, 20, 30, 40]}, 100
    )
    ax = drawn(figures.error_curves, results, 0.05, n_scale=scale)
    wilson = np.array([stats.binomtest(k, 100).proportion_ci(method="wilson") for k in counts])
    assert (ax.get_xscale(), ax.get_yscale()) == (scale, "log")
    np.testing.assert_allclose(points(ax, "mean")[:, 1], [0.4, 0.1, 0.02, np.nan])
    band = artists(ax, "band")[0].get_paths()[0].vertices
    np.testing.assert_allclose(np.unique(band[:, 1]), np.sort(wilson[:3].ravel()))
    np.testing.assert_allclose(points(ax, "zero"), [[40, wilson[3, 1]]])
    assert points(ax, "level")[0, 1] == 0.05


def test_thin_rungs_get_no_band_whatever_they_show():
    shares = np.array([1, 0.5, 0.06, 0.04])[:, None]
    axes = {"n": [1, 10, 1000, 1200]}
    results = planted.dataset(lambda shape, n: np.arange(500) < 500 * shares, axes, 500)
    results["status"][0, :2, 8:] = 0
    results["target_0"] = ("estimator", [targets.Stop.PRECISE])
    target = targets.Target("loss", 0.05, 0.1, 1, None, 10_000, False)
    results.attrs["targets"] = json.dumps([target._asdict()])
    ax = drawn(figures.error_curves, results)
    assert points(ax, "mean")[:, 0].tolist() == [1000, 1200]
    assert points(ax, "thin")[:, 0].tolist() == [1, 10]
    assert ax.get_xlim()[0] > 500


def test_a_negative_mean_gets_a_linear_axis():
    ax = drawn(figures.error_curves, exact(lambda n: 10 / n - 2, {"n": [1, 10]}))
    assert ax.get_yscale() == "linear"
    np.testing.assert_allclose(points(ax, "mean"), [[1, 8], [10, -1]])


def test_the_theory_is_scaled_in_each_regime_and_never_joined_across():
    ax = drawn(figures.sample_complexity, two_regimes())
    truth = np.column_stack([SIGNALS, needed(SIGNALS)])
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    np.testing.assert_allclose(points(ax, "estimate"), truth, rtol=0.01)
    lines = [line.get_xydata() for line in artists(ax, "theory")]
    np.testing.assert_allclose(lines, [truth[:2], truth[2:]], rtol=0.01)
    fewest = points(ax, "lower bound")[:, 1]
    np.testing.assert_allclose((1 - SIGNALS**2 / 100) ** (2 * fewest) / 4, 0.05)


def test_a_wrong_theory_keeps_its_own_slope():
    axes = {"n": LADDER, "d": [10.0, 20.0, 40.0]}
    results = exact(lambda n, d: d**2 / n, axes, lambda n, d: {"sample_complexity": d})
    theory = points(drawn(figures.sample_complexity, results), "theory")
    np.testing.assert_allclose(theory[1:, 1] / theory[:-1, 1], 2)


def test_bounds_are_arrows_and_not_points():
    ax = drawn(figures.sample_complexity, two_regimes(n=[2000, 4000, 8000]))
    assert points(ax, "above").tolist() == [[0.1, 8000]]
    assert points(ax, "below").tolist() == [[0.8, 2000]]
    assert np.isnan(points(ax, "estimate")[:, 1]).tolist() == [True, False, False, True]


def test_curves_collapse_within_each_regime():
    ax = drawn(figures.collapse, two_regimes())
    lines = artists(ax, "mean")
    for line in lines:
        constant = {"regime 0": 100, "regime 1": 900}[line.get_label()]
        np.testing.assert_allclose(line.get_xydata().prod(axis=1), 0.05 * constant)
    assert (len(lines), len({line.get_color() for line in lines})) == (4, 2)


def test_a_decay_collapses_too():
    axes = {"n": [10, 100], "d": [2, 4]}
    results = exact(lambda n, d: 3 * d / n, axes, lambda n, d: {"decay": d / n})
    np.testing.assert_allclose(points(drawn(figures.collapse, results), "mean").prod(axis=1), 3)


def test_the_phase_diagram_has_the_planted_colours_and_boundary():
    scales = np.array([1.0, 2.0, 4.0])
    ax = drawn(figures.phase_diagram, two_regimes(scale=scales), 0.05)
    colours = artists(ax, "map")[0].get_array()
    np.testing.assert_allclose(colours, needed(SIGNALS, scales[:, None]), rtol=0.01)
    walls = np.array(artists(ax, "boundary")[0].get_segments())
    np.testing.assert_allclose(walls[..., 0], np.full((3, 2), (0.2 * 0.4) ** 0.5))
    marked = {line.get_label(): set(line.get_xdata()) for line in artists(ax, "regime")}
    assert marked == {"regime 0": {0.1, 0.2}, "regime 1": {0.4, 0.8}}


def test_with_one_parameter_the_switch_is_bracketed():
    ax = drawn(figures.phase_diagram, two_regimes(), 0.05)
    assert "switch, between 0.2 and 0.4" in legend(ax)


def test_without_regimes_the_mean_is_mapped_with_the_levels_contour():
    d = np.array([10.0, 30.0, 90.0])
    ax = drawn(figures.phase_diagram, exact(lambda n, d: d / n, {"n": LADDER, "d": d}), 0.05)
    np.testing.assert_allclose(artists(ax, "map")[0].get_array(), d[:, None] / LADDER)
    np.testing.assert_allclose(points(ax, "level"), np.column_stack([20 * d, d]), rtol=0.01)


@pytest.mark.parametrize(
    ("figure", "options", "message"),
    [
        (figures.collapse, {}, "no rate for loss"),
        (figures.error_curves, {"n_scale": "lin"}, "Did you mean 'linear'"),
        (figures.sample_complexity, {"parameter": "dd"}, "Unknown parameter 'dd'"),
        (figures.sample_complexity, {"parameter": "n"}, "against n"),
        (figures.phase_diagram, {}, "one value of kind"),
        (figures.phase_diagram, {"x": "kind"}, "kind is not a numeric parameter"),
    ],
)
def test_a_figure_that_cannot_be_drawn_says_why(figure, options, message):
    results = exact(lambda n, d, kind: d / n, {"n": [10, 100], "d": [1, 2], "kind": ["a", "b"]})
    with pytest.raises(InputError, match=message):
        drawn(figure, results, **options)


def test_a_figure_owns_up_to_what_it_leaves_out():
    results = exact(lambda n, d: d / n, {"n": [10, 100], "d": np.arange(1, 51)})
    results["status"][0, 0, 0, 0] = 2
    ax = drawn(figures.error_curves, results)
    assert len(artists(ax, "mean")) == 10
    assert legend(ax)[-2:] == ["1 cell(s) with failures left out", "10 of 50 curves shown"]


def test_the_page_stands_alone_reads_once_and_keeps_labels_as_text(tmp_path, monkeypatch):
    labels, metric = ["$x^$", "<script>/../</script>", "_hidden"], "<b>$^$"
    single = exact(lambda n: 1 / n, {"n": [10, 100, 1000]}).rename(loss=metric)
    results = xr.concat([single] * 3, "estimator").assign_coords(estimator=labels)
    results["status"][0, 2, 0] = 2
    failure = {"estimator": "$x^$", "error": "<i>", "traceback": "<u>", "cell": {}, "trial": 0}
    run = {"started": "noon", "command": "<s>", "git_commit": "abc123", "config": {"a": "<q>"}}
    results.attrs |= {"metrics": [metric], "failures": json.dumps([failure])}
    results.attrs["runs"] = json.dumps([run])
    readings, read = [], summary.cell_table
    monkeypatch.setattr(summary, "cell_table", lambda *given: readings.append(1) or read(*given))
    settings = dict.copy(matplotlib.rcParams)

    path, *files = analysis.report(results, tmp_path / "a.html", 0.05, figures=tmp_path / "f")

    assert len(readings) == 1
    assert dict.copy(matplotlib.rcParams) == settings
    page = Page(path)
    assert not page.tags & {"script", "i", "u", "s", "q"}
    assert [link for link in page.links if not link.startswith(("#", "data:"))] == []
    for text in (*labels, metric, "<i>", "<u>", "<s>", "<q>", "abc123", "1 failed", "no rate"):
        assert text in page.text
    assert {*labels, f"mean {metric}"} <= page.words_in_figures()
    assert sorted(files) == sorted((tmp_path / "f").iterdir())
    assert [file.read_bytes()[:4] for file in files] == [b"%PDF"] * 2


@pytest.mark.parametrize("level", [None, 0.05])
@pytest.mark.parametrize(
    ("status", "requested", "words"),
    [(0, 0, "No trials were requested"), (0, 2, "has not finished"), (2, 2, "(192 failed)")],
)
def test_a_store_with_nothing_to_draw_has_a_page(tmp_path, status, requested, words, level):
    results = two_regimes()
    results["status"][:], results["requested"][:] = status, requested
    (path,) = analysis.report(results, tmp_path / "a.html", level)
    assert words in Page(path).text


def test_the_command(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweeps, "open", lambda store: two_regimes())
    options = ["--figures", "out", "--figure-format", "png"]
    code, out, _ = command("report", "s3://bucket/a.zarr/", "n=100", "signal=0.1", *options)
    page, figure, *_ = out.split()
    assert (code, page) == (0, "a.html")
    assert "2 trials done" in Page(tmp_path / page).text
    assert (tmp_path / figure).read_bytes().startswith(b"\x89PNG")

    (tmp_path / "a.zarr").mkdir()
    (tmp_path / "a.zarr" / "zarr.json").touch()
    for *arguments, message in [
        ("-o", "a.zarr/zarr.json", "inside the store"),
        ("--figures", "a.zarr/figures", "inside the store"),
        ("-o", "out", "is a directory"),
        ("-o", "missing/a.html", "there is no directory missing"),
        ("-o", "x" * 300, "Cannot write"),
        ("--figures", "a.html", "not a directory"),
        ("--figure-format", "png", "--figures DIR"),
    ]:
        code, _, error = command("report", "a.zarr", *arguments)
        assert message in error
        assert code == 2


def test_the_signature_of_report_can_be_read():
    assert "figure_format" in inspect.signature(analysis.report).parameters


def test_other_commands_do_not_load_matplotlib():
    code = "import sys, ratesweep.sweeps.cli.commands; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
