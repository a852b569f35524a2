"""Options that describe objects, and objects that are passed as options."""

import functools
import json
import logging
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats

from ratesweep import sweeps
from ratesweep.sweeps import InputError
from ratesweep.sweeps.spec import config, loading
from ratesweep.sweeps.spec.fingerprint import fingerprint
from ratesweep.sweeps.store.reconciling import reconcile
from ratesweep.tasks.blocks import run_trial
from ratesweep.tasks.streams import stream

from studies import edit

SOURCE = """
from dataclasses import dataclass, field

import numpy as np

MADE = []


@dataclass(frozen=True)
class Classes:
    n: int
    metrics = ("margin",)

    def sample(self, rng):
        x = rng.normal(size=(self.n, 2))
        return (x, np.arange(self.n) % 2), None

    def score(self, estimate, truth):
        return {"margin": estimate}


def fit(data, model=None):
    return model.fit(*data).decision_function([[1.0, 1.0]])[0]


def anything(data, **options):
    return 0.0


@dataclass
class Shrunk:
    by: float = 1.0
    inner: object = None
    seen: list = field(default_factory=lambda: [])

    def __post_init__(self):
        MADE.append(1 / self.by)

    def fit(self, x, y):
        self.seen.append(x.mean())
        return self

    def decision_function(self, x):
        return [sum(self.seen) / self.by]


def noise():
    return np.random.normal()
"""

SWEEP = """
experiment: models.Classes
estimators:
  - _target_: models.fit
    model:
      _target_: models.Shrunk
      by: 2
      inner: [{_target_: fractions.Fraction, _args_: [1, 3]}, {a: 1, b: -.5}]
grid: {n: 20}
trials: 3
store: out.zarr
"""

SHRUNK = {"_target_": "models.Shrunk"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models.py").write_text(SOURCE)
    Path("sweep.yaml").write_text(SWEEP)


def sweep_of(*entries):
    listed = [{"_target_": "models.fit"} | entry for entry in entries]
    return yaml.safe_load(SWEEP) | {"estimators": listed}


def load(*overrides, **entry):
    return loading.load(sweep_of(entry) if entry else "sweep.yaml", overrides)


def extend(before, after, keep=False):
    """Raise if a store that `before` has filled would refuse `after`."""
    reconcile(before.identity, after.identity, lambda label: True, [], keep)


def test_the_manuals_models_give_what_they_give_by_hand():
    pytest.importorskip("sklearn")
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    manual = (Path(__file__).parents[2] / "docs/sweeps.md").read_text()
    example = re.search(r"### Objects as options.*?```yaml\n(.*?)```", manual, re.DOTALL)[1]
    entries = yaml.safe_load(example.replace("study.", "models."))["estimators"]
    weighted = {"_target_": "sklearn.svm.SVC", "class_weight": {0: 1, 1: 5}}
    entries += [{"name": "weighted", "model": weighted}, {"name": "own", "model": SHRUNK}]
    sweep = loading.load(sweep_of(*entries), [])

    def margin(model, x, y, point=((1.0, 1.0),)):
        return model.fit(x, y).decision_function(point)[0]

    for trial in range(3):
        x, y = stream(b'[0, "Classes", {"n": 20}]', trial).normal(size=(20, 2)), np.arange(20) % 2
        scale = StandardScaler().fit(x)
        scaled = scale.transform(x), y, scale.transform([[1.0, 1.0]])
        expected = {
            "svm[model.C=1]": margin(SVC(C=1, kernel="linear"), x, y),
            "svm[model.C=10]": margin(SVC(C=10, kernel="linear"), x, y),
            "fit[model=SVC(C=1)]": margin(SVC(C=1), x, y),
            "fit[model=LogisticRegression]": margin(LogisticRegression(), x, y),
            "scaled[model.steps.1.1.C=1]": margin(SVC(C=1), *scaled),
            "scaled[model.steps.1.1.C=10]": margin(SVC(C=10), *scaled),
            "weighted": margin(SVC(class_weight={0: 1, 1: 5}), x, y),
            "own": x.mean(),  # a shared object would add up the trials
        }
        margins = {
            label: run_trial(sweep.study, index, {"n": 20}, trial)["margin"]
            for index, label in enumerate(sweep.labels)
        }
        assert margins == pytest.approx(expected)


def test_labels_select_what_runs_and_what_is_replayed(ray, command):
    entry = {"vary": {"model.by": [1, 2], "model": [SHRUNK, SHRUNK | {"inner": (1, {0: "a b"})}]}}
    first, second = (
        "fit[model.by=2,model=Shrunk]",
        "fit[model.by=1,model=Shrunk(inner=(1,{0:'a b'}))]",
    )
    chosen = sweeps.run(sweep_of(entry), [f"estimators=[{first},{second}]"], redo=[second])
    assert set(chosen["estimator"].values) == {first, second}
    key = b'[0, "Classes", {"n": 20}]'
    halves = [stream(key, trial).normal(size=(20, 2)).mean() / 2 for trial in range(3)]
    assert chosen["margin"].sel(estimator=first).values.ravel().tolist() == halves
    code, out, err = command("replay", "out.zarr", f"estimator={first},{second}", "trial=0")
    assert code == 0
    assert out.count("(as stored)") == 2
    assert err == ""
    with pytest.raises(InputError, match=re.escape(f"Did you mean {first!r}")):
        load("estimators=['fit[model.by=2,model=Shrank]']", **entry)


def test_arguments_arrive_as_they_were_written():
    inner = {
        "plain": {0: [1, (2, 3)], "text": "\\${seed}"},
        "later": {"_target_": round, "_partial_": True, "ndigits": 1},
        "unbuilt": {"_target_": "builtins.dict", "_recursive_": False, "part": SHRUNK},
        "object": Fraction(1, 2),
    }
    got = load(model=SHRUNK | {"inner": inner}).study.estimators[0].options["model"].inner
    assert repr(got["plain"]) == "{0: [1, (2, 3)], 'text': '${seed}'}"
    assert type(got["later"]) is functools.partial
    assert got["later"](0.26) == 0.3
    assert got["unbuilt"] == {"part": SHRUNK}
    assert got["object"] is inner["object"]


def test_overrides_reach_into_options():
    sweep = load("estimators.0.model.by=5", "estimators.0.vary.model.inner.0._args_.1=4,5")
    models = [estimator.options["model"] for estimator in sweep.study.estimators]
    assert [model.by for model in models] == [5, 5]
    assert [model.inner for model in models] == [
        [Fraction(1, k), {"a": 1, "b": -0.5}] for k in (4, 5)
    ]
    typed = (
        "estimators=[{_target_:models.fit,model:{_target_:models.Shrunk},vary:{model.by:[1.0]}}]"
    )
    assert load(typed).labels == ["fit[model.by=1]"]


def test_a_constructor_that_draws_gives_every_launch_the_same_object():
    def drawn(seed, keys):
        sweep = load(f"seed={seed}", model={key: {"_target_": "models.noise"} for key in keys})
        return sweep.study.estimators[0].options["model"]

    assert drawn(0, "ab") == drawn(0, "ba")
    assert drawn(0, "ab") != drawn(1, "ab")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"model": {"_target_": "models.Shrank"}}, "fit, option model: .* mean 'models.Shrunk'"),
        ({"model": {"_target_": "json.JSONDecodr"}}, "mean 'json.JSONDecoder'"),
        ({"model": {"_target_": "models.MADE"}}, "not a class or a function"),
        ({"model": [SHRUNK | {"bye": 1}]}, "option model.0: Unknown argument .* mean 'by'"),
        ({"model": SHRUNK | {"by": 0}}, r"fit, option model: .*ZeroDivision.*models.py, line"),
        ({"model": SHRUNK | {"_args_": 1}}, "_args_ must be a list"),
        ({"model": SHRUNK | {"_partial_": "no"}}, "true or false"),
        ({"model": SHRUNK, "vary": {"model.bye": [1]}}, "mean 'by'"),
        ({"model": SHRUNK, "vary": {"modl.by": [1]}}, "leads nowhere.* mean 'model'"),
        ({"_target_": "models.anything", "model": SHRUNK, "vary": {"modl.by": [1]}}, "nowhere"),
        ({"model": {"size": 1}, "vary": {"model.sise": [1]}}, "leads nowhere.* mean 'size'"),
        ({"model": [SHRUNK], "vary": {"model.1.by": [1]}}, "leads nowhere.* from: 0"),
        ({"model": Fraction(1), "vary": {"model.by": [1]}}, "Write model out"),
        ({"model": SHRUNK, "vary": {"model.by": [1, 1.0]}}, "Two estimators"),
    ],
)
def test_mistakes_are_refused_at_launch(entry, message):
    with pytest.raises(InputError, match=message):
        load(**entry)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (SHRUNK | {"inner": "a", "by": 2.0}, "Shrunk(by=2,inner=a)"),
        (SHRUNK | {"_partial_": True}, "Shrunk(...)"),
        (SHRUNK | {"by": 3, "_label_": "third"}, "third"),
        (SHRUNK | {"inner": [SHRUNK, "x" * 60]}, "Shrunk(Shrunk)#605038d8"),
        (np.median, "median"),
        (stats.t(3, scale=2), "t(3,scale=2)"),
        (1.0, "1.0"),
        ({"b": [1.0, "c"], "a": None}, "{'b': [1.0, 'c'], 'a': None}"),
        (Fraction(1, 3), "1/3"),
    ],
)
def test_labels_are_pinned(value, shown):
    assert load(vary={"model": [0, value]}).labels == ["fit[model=0]", f"fit[model={shown}]"]


def test_options_may_be_left_as_they_are_written():
    sweep = load(_recursive_=False, vary={"model": [SHRUNK]})
    assert sweep.labels == ["fit[model={'_target_': 'models.Shrunk'}]"]
    assert sweep.study.estimators[0].options == {"model": SHRUNK}
    assert load(_target_="models.anything", vary={"a.b": [1.0]}).labels == ["anything[a.b=1.0]"]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("sweep.yaml", "by: 2", "by: 3", r"Shrunk\(by=2, .* has model=models.Shrunk\(by=3"),
        ("sweep.yaml", "by: 2", "by: 2.0", r"has model=models.Shrunk\(by=2.0"),
        ("sweep.yaml", "[1, 3]", "[1, 4]", r"Fraction\(1, 3\).*Fraction\(1, 4\)"),
        ("sweep.yaml", "fractions.Fraction", "builtins.complex", "builtins.complex"),
        ("sweep.yaml", "by: 2", "by: 2\n      _partial_: true", "partial"),
        ("models.py", "x.mean()", "x.max()", "code of fit"),
        ("models.py", "lambda: []", "lambda: [1]", "code of fit"),
    ],
)
def test_a_change_at_any_depth_is_refused(file, old, new, message):
    before = load()
    edit(file, old, new)
    with pytest.raises(InputError, match=message):
        extend(before, load(), keep=file == "sweep.yaml")


def test_another_spelling_or_another_value_in_vary_is_no_change():
    before = load()
    edit("sweep.yaml", "a: 1, b: -.5", "b: -0.5, a: 1")
    assert load().identity == before.identity
    by_path = {"_target_": "json.encoder.JSONEncoder"}
    by_class = {"_target_": json.JSONEncoder}
    assert load(model=by_path).identity == load(model=by_class).identity
    few, more = (load(model=SHRUNK, vary={"model.by": by}) for by in ([2], [1.0, 2]))
    assert few.identity.estimators.items() < more.identity.estimators.items()


def test_a_submitted_config_describes_the_same_estimators():
    overrides = ["estimators.0.vary.model.by=1,2", "estimators=[fit[model.by=2]]"]
    Path("job.yaml").write_text(yaml.safe_dump(config.read("sweep.yaml", overrides).settings))
    job = loading.load("job.yaml", [])
    assert job.labels == ["fit[model.by=2]"]
    assert job.identity == load(*overrides).identity


def pipeline(strength):
    svm = pytest.importorskip("sklearn.svm")
    return pytest.importorskip("sklearn.pipeline").make_pipeline(svm.SVC(C=strength))


@pytest.mark.parametrize(
    "make",
    [
        pipeline,
        lambda k: (stats.norm if k == 1 else stats.laplace)(0, 1),
        lambda k: stats.multivariate_normal([0, 0], k),
        lambda k: json.JSONEncoder(separators=None, indent=[k]),
        lambda k: re.compile("a" * k),
        Fraction,
        np.random.default_rng,
    ],
)
def test_a_change_inside_a_librarys_object_is_refused(make):
    before = load(model=make(1))
    stats.norm.rvs()  # the global generator, which distributions hold, is no part of them
    assert load(model=make(1)).identity == before.identity
    with pytest.raises(InputError, match="model"):
        extend(before, load(model=make(2)), keep=True)
    first, second = [make(1)], [make(2)]
    assert fingerprint(lambda: first) != fingerprint(lambda: second)


def test_a_change_of_a_slice_in_a_function_that_is_an_option_is_refused():
    before, after = load(model=lambda x: x[1:]), load(model=lambda x: x[2:])
    with pytest.raises(InputError, match="model"):
        extend(before, after, keep=True)


def test_a_store_without_a_record_of_contents_extends_with_keep():
    before, after = load(model=stats.norm(0, 1)), load(model=stats.norm(0, 1))
    del before.identity.estimators["fit"]["contents"]
    with pytest.raises(InputError, match="no record of all that the option model of fit holds"):
        extend(before, after)
    extend(before, after, keep=True)


@pytest.mark.parametrize(
    "value",
    [stats.norm, logging.getLogger("study"), functools.cached_property(len), np.vectorize(len)],
)
def test_what_a_library_defines_keeps_the_digest_that_stores_hold(value):
    assert fingerprint(value) == fingerprint(value, contents=False)
