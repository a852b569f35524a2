"""A copy that xarray has made is a store like any other, or is refused with the cause."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from zarr.codecs import BloscCodec, BytesCodec, TransposeCodec

from ratesweep import analysis, sweeps
from ratesweep.analysis import schema
from ratesweep.sweeps import InputError
from ratesweep.sweeps.store import folder, local, state
from ratesweep.sweeps.store.cube import Cube

from studies import STORE, assert_same_numbers, edit, snapshot

FROZEN = Path(__file__).parents[1] / "frozen"

pytestmark = [
    pytest.mark.usefixtures("study"),
    pytest.mark.filterwarnings("ignore:Consolidated metadata is currently not part"),
    pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning"),
    pytest.mark.filterwarnings("ignore:numpy.ndarray size changed"),  # on importing netCDF4
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A store with failures, a theory, text, and an axis that holds only Zarr's fill value."""
    path = tmp_path_factory.mktemp("original") / "store.zarr"
    sweeps.merge([FROZEN / "format1.zarr"], path)
    return path


def status(store):
    return state.state(folder.folder_at(store))


def encoded(results, names=None, **encoding):
    for name in names or results.variables:
        results.variables[name].encoding.update(encoding)
    return results


def keys(name, separator):
    return lambda results: encoded(
        results, chunk_key_encoding={"name": name, "separator": separator}
    )


def other_chunks(results):
    results = results.drop_encoding()
    encoded(results, ["status"], chunks=(1, 2, 1, 1, 1, 4))
    encoded(results, ["draw"], chunks=(2, 1, 2, 1, 1, 5), fill_value=0.0)
    return encoded(results, ["loss"], chunks=(1, 1, 1, 1, 1, 3), shards=(2, 1, 1, 1, 1, 6))


def other_codecs(results):
    encoded(results, compressors=[BloscCodec()])
    encoded(results, ["loss"], compressors=None, serializer=BytesCodec(endian="big"))
    return encoded(results, ["draw"], filters=[TransposeCodec(order=(5, 4, 3, 2, 1, 0))])


CHANGES = {
    "none": lambda results: results,
    "keys c.0.0": keys("default", "."),
    "keys 0.0": keys("v2", "."),
    "keys 0/0": keys("v2", "/"),
    "chunks": other_chunks,
    "codecs": other_codecs,
    "order of axes": lambda results: other_chunks(results).transpose("trial", "scale", ...),
    "scalars": lambda results: results.squeeze().drop_encoding(),
    "integers": lambda results: encoded(
        results.drop_encoding(), ["n", "status", "requested", "trial"], dtype="int16"
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_copy_is_read_and_then_rewritten_by_its_first_writer(original, change):
    CHANGES[change](xr.open_zarr(original)).to_zarr("copy")
    expected = sweeps.open(original).load()
    assert status("copy") == status(original)
    xr.testing.assert_identical(earlier := sweeps.open("copy"), expected)
    merged = sweeps.merge([original], "copy")
    assert (merged.added, merged.overlapping, merged.disagreeing) == (0, 48, 0)
    assert not Cube(folder.folder_at("copy")).is_copy
    xr.testing.assert_equal(earlier, expected)
    xr.testing.assert_equal(xr.open_zarr("copy"), xr.open_zarr(original))


@pytest.mark.parametrize(
    "where", [{"estimator": "fragile", "n": 10}, {"scale": [2.0]}, {"trial": slice(0, 2)}], ids=str
)
def test_a_copy_of_a_selection_is_a_store_of_that_part(original, where):
    part = sweeps.open(original).sel(where)
    part.to_zarr("part")
    counts = status("part")
    assert (counts["done"], counts["pending"]) == ((part["status"] == 1).sum(), 0)
    assert sweeps.merge(["part"], "other").added == part["status"].size
    assert sweeps.merge([original], "part").added == 48 - part["status"].size
    xr.testing.assert_equal(sweeps.open("part"), sweeps.open(original))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: r.isel(trial=slice(2, None)), "trials are not numbered 0, 1, 2"),
        (lambda r: r.squeeze(drop=True), "has no 'kind'"),
        (lambda r: r.drop_vars("draw"), "has no 'draw'"),
        (lambda r: r.isel(n=[0, 0]), "n has a value twice"),
        (lambda r: r.where(r["n"] > 10), "is float"),
        (lambda r: r.assign(draw=r["draw"].isel(trial=0, drop=True)), "along 'trial'"),
        (lambda r: r.assign_coords(estimator=["a", "b"]), "results of 'a'"),
        (lambda r: encoded(r, ["draw"], dtype="float32"), "'draw' is float32, not float64"),
        (lambda r: encoded(r, ["draw"], scale_factor=2.0), "scale_factor"),
        (lambda r: encoded(r, ["draw"], _FillValue=-1.0), "_FillValue other than NaN"),
    ],
)
def test_a_copy_that_would_be_misread_is_refused(original, change, cause, command):
    change(xr.open_zarr(original).drop_encoding()).to_zarr("copy")
    code, _, err = command("status", "copy")
    assert code == 2, err
    assert cause in err


def test_a_copy_in_zarr_2_is_refused(original):
    sweeps.open(original).to_zarr("copy", zarr_format=2)
    with pytest.raises(InputError, match="zarr_format=3"):
        sweeps.open("copy")


def test_a_users_variable_stops_writers_alone(original):
    results = sweeps.open(original)
    results.assign(twice=2 * results["draw"]).to_zarr("copy")
    before = snapshot("copy")
    with pytest.raises(InputError, match="'twice' that is not the store's own"):
        sweeps.merge([original], "copy")
    assert before.items() <= snapshot("copy").items()
    sweeps.merge(["copy"], "clean")
    xr.testing.assert_equal(sweeps.open("clean"), results)


def test_a_torn_chunk_of_a_copy_never_reads_as_zeros(original):
    other_chunks(xr.open_zarr(original)).to_zarr("copy")
    Path("copy/draw/c/0/0/0/0/0/0").write_bytes(b"torn")
    with pytest.raises(InputError, match="damaged: the chunk draw/c/0"):
        sweeps.merge([original], "copy")


def test_a_stop_while_a_copy_is_rewritten_loses_nothing(original, monkeypatch):
    sweeps.open(original).to_zarr("copy")
    replace, stops = local._replace, []

    def replace_and_copy(*arguments):
        replace(*arguments)
        stops.append(shutil.copytree("copy", f"{len(stops)}.zarr"))

    with monkeypatch.context() as patch:
        patch.setattr(local, "_replace", replace_and_copy)
        patch.setattr(local, "_SYNCS_AT_ONCE", 1)
        sweeps.merge([original], "copy")
    assert len(stops) > 20
    for stop in stops[::6]:
        assert sweeps.merge([original], stop).added == 0
        xr.testing.assert_equal(sweeps.open(stop), sweeps.open(original))


def test_a_copy_replays_redoes_extends_gains_a_field_and_is_rechunked(ray, command, monkeypatch):
    before = sweeps.run("study.yaml", ["store=first", "trials=5"]).load()
    xr.open_zarr("first").to_zarr(STORE)
    assert command("query", STORE)[1] == command("query", "first")[1]
    assert "as stored" in command("replay", STORE, "n=10", "sigma=2", "trial=3")[1]
    edit("study.py", "SHIFT = 0.0", "SHIFT = 1.0")
    edit("study.py", "    metrics =", "    unused: str = 'a'\n    metrics =")
    after = sweeps.run("study.yaml", ["trials=7"], redo="mean").load()
    shifts = (after - before)["error"]
    np.testing.assert_allclose(shifts.sel(estimator="mean"), 1)
    assert (shifts.sel(estimator="trim10") == 0).all()
    assert (after["status"] == 1).sum() == 12 * 7
    assert not list(Path(STORE).glob("*/c"))

    monkeypatch.setattr("ratesweep.sweeps.store.editor._RECHUNK_FROM", 5)
    after.sel(n=[10]).to_zarr("small")
    grown = sweeps.run(
        "study.yaml", ["store=small", "grid.n=10", "grid.sigma=range(1,200)", "trials=2"]
    )
    assert list(Path("small/status").glob("[0-9]*"))
    assert_same_numbers(grown.sel(sigma=[1, 2]), after.sel(n=[10]))


def test_a_selection_extends_though_it_lacks_the_witnesses_of_a_run(ray):
    results = sweeps.run("study.yaml", ["trials=2"])
    (run,) = schema.runs(results.attrs)
    run["witnesses"] = [{"cell": {"n": 10, "sigma": 1.0}, "trial": 0, "estimators": ["mean"]}]
    results.sel(n=[100]).assign_attrs(runs=json.dumps([run])).to_zarr("part")
    assert_same_numbers(sweeps.run("study.yaml", ["trials=2", "store=part"]), results)


def test_a_copy_on_s3(smallest, s3):
    options = {"storage_options": {"skip_instance_cache": True}}
    xr.open_zarr(smallest).isel(n=[0]).to_zarr(store := f"{s3}/copy", **options)
    assert status(store)["done"] + status(store)["failed"] == 12
    assert sweeps.merge([smallest], store).added == 12
    xr.testing.assert_equal(sweeps.open(store), sweeps.open(smallest))


@pytest.fixture(scope="module")
def smallest(original, tmp_path_factory):
    """The same with one metric and one parameter, as NetCDF turns a list of one into its item."""
    results = sweeps.open(original).sel(scale=2).drop_vars(["draw", "scale", "kind", "flag"])
    definitions = json.loads(results.attrs["definitions"]) | {"parameters": {"n": "int"}}
    results.attrs |= {"metrics": ["loss"], "parameters": ["n"], "failures": "[]"}
    path = tmp_path_factory.mktemp("smallest") / "store.zarr"
    results.assign_attrs(definitions=json.dumps(definitions)).to_zarr(path)
    return path


@pytest.mark.parametrize(
    ("store", "opened", "engine"),
    [
        ("original", sweeps.open, "netcdf4"),
        ("original", xr.open_zarr, "h5netcdf"),
        ("smallest", sweeps.open, "h5netcdf"),
        ("smallest", xr.open_zarr, "netcdf4"),
    ],
)
def test_netcdf_and_back(store, opened, engine, request):
    store = request.getfixturevalue(store)
    opened(store).to_netcdf("results.nc", engine=engine)
    back, results = xr.load_dataset("results.nc", engine=engine), sweeps.open(store)
    for compute in (analysis.summarize, analysis.fit):
        pd.testing.assert_frame_equal(compute(back), compute(opened(store)))
    back.to_zarr("again")
    xr.testing.assert_identical(sweeps.open("again"), results)
    assert sweeps.merge([store], "again").disagreeing == 0


def test_the_report_of_a_netcdf_file_is_that_of_its_store(smallest):
    sweeps.open(smallest).to_netcdf("results.nc")
    analysis.report(xr.load_dataset("results.nc"), "back.html")
    analysis.report(sweeps.open(smallest), "store.html")
    assert Path("back.html").read_text() == Path("store.html").read_text()
