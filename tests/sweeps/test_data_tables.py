import gzip
import json
import subprocess
import sys

import numpy as np
import pytest

from ratesweep.sweeps.cli.readers.pairs import read_pair
from ratesweep.sweeps.tabular import files
from ratesweep.sweeps.tabular.options import TableOptions
from ratesweep.tasks import lingam
from ratesweep.tasks.errors import InputError

X, Y = [1.5, -2.25, 30.0, 4.125, 0.5], [0.1, 7.0, -3.5, 2.75, 9.5]
NAMED, UNNAMED = ["dose", "gain"], ["column 1", "column 2"]


def rows(pattern="{x},{y}"):
    pairs = enumerate(zip(X, Y, strict=True))
    return "".join(pattern.format(x=x, y=y, i=i, odd=7 * i + 3) + "\n" for i, (x, y) in pairs)


CLEAN = "dose,gain\n" + rows()


@pytest.fixture
def read(tmp_path):
    def call(text, columns=None, name="table.csv", **options):
        (path := tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        call.notes = []
        return read_pair(path, TableOptions(columns=columns, **options), call.notes)

    return call


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (CLEAN, NAMED),
        (rows(), UNNAMED),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), NAMED),
        (CLEAN.replace("\n", "\r").rstrip(), NAMED),
        (CLEAN.replace(",", "\t"), NAMED),
        (CLEAN.replace(",", ";").replace(".", ","), NAMED),
        (rows("{x};{y}").replace(".", ","), UNNAMED),
        (CLEAN.replace(",", " ").replace(".", ","), NAMED),
        ("dose,gain\n" + rows('"{x}","{y}"').replace(".", ","), NAMED),
        ("A table of doses\n  dose   gain\n" + rows("  {x}   {y} \n  "), NAMED),
        ("# made, today\n" + CLEAN.replace("\n30", "\n\n# more\n,\n30"), NAMED),
        ("# dose gain\n" + rows("{x:.18e} {y:.18e}"), UNNAMED),
        ("Trial 4, March\n" + CLEAN, NAMED),
        ("Trial 4,\nRows:,5\n\n" + CLEAN, NAMED),
        ("Trial 4\n" + rows(), UNNAMED),
        (",dose,gain\n" + rows("{i},{x},{y}"), NAMED),
        ('"dose" "gain"\n' + rows('"{odd}" {x} {y}'), NAMED),
        ("Patient ID,dose,gain\n" + rows("{odd},{x},{y}"), NAMED),
        ("dose,gain\n" + rows("{x},{y},"), NAMED),
        ("dose,gain,note\n" + rows().replace("7.0", '7.0,"late,\nand #2"'), NAMED),
        ('"dose, mg",day,gain\n' + rows("{x},2024-01-{odd},{y}"), ["dose, mg", "gain"]),
        (rows("{i},{x},{y}"), ["column 2", "column 3"]),
        ("statistic,dose,gain\n" + rows("mean,{x},{y}"), NAMED),
    ],
)
def test_files_as_people_save_them(read, text, names):
    pair = read(text)
    assert pair.names == names
    assert pair.x.tolist() == X
    assert pair.y.tolist() == Y
    assert pair.dropped == 0


@pytest.mark.parametrize("row", ["NA,1.5", "#N/A,1.5", ",1.5", "1.5,", "1.5,NA ", "NA,NA", ".,1.5"])
def test_missing_values_are_dropped_and_counted(read, row):
    for text in (f"{row}\n{rows()}", f"dose,gain\n{row}\n{rows()}", f"{CLEAN}\n{row}\n"):
        pair = read(text)
        assert (pair.x.tolist(), pair.y.tolist(), pair.dropped) == (X, Y, 1)
        assert f"line {text.splitlines().index(row) + 1}." in read.notes[-1]


@pytest.mark.parametrize(
    ("text", "message", "remedy", "first"),
    [
        ("0,1\n" + rows(), "--header LINE", {"header": 1}, 1.5),
        ("0,1\n" + rows(), "--no-header", {"header": 0}, 0),
        ("2019,2020\n3,5\n8,1\n4,4\n", "names or a row", {"header": 1}, 3),
        (CLEAN.replace("gain\n", "gain\nmg,kg\n"), "Lines 1 and 2", {"header": 1}, 1.5),
        ("a;b\n1.234;5\n987;2.500\n", "--decimal .", {"decimal": "."}, 1.234),
        ("a\tb\n1,234\t5\n2,987\t2\n", "--decimal ,", {"decimal": ","}, 1.234),
        ("dose\n1,5\n7,25\n3,1\n", "one column with decimal commas", {"header": 0}, 1),
        ("a,b,c\n" + rows("{odd},{x},{y}"), r"has 3 \(a, b, c\)", {"columns": ["C", "2"]}, 0.1),
        (",a\n" + rows("{i},{x}"), "besides the index", {"columns": ["1", "a"]}, 0),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}, 1.5),
    ],
)
def test_an_ambiguity_is_refused_until_it_is_settled(read, text, message, remedy, first):
    with pytest.raises(InputError, match=message):
        read(text)
    assert read(text, **remedy).x[0] == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("30.0", "3O"), "Line 4, dose: '3O'"),
        (rows().replace("1.5", "#DIV/0!"), "Line 1, column 1: '#DIV/0!'"),
        (CLEAN.replace("30.0", "Inf"), "Line 4, dose: 'inf'"),
        (CLEAN.replace("30.0", '"1,030.5"'), "no thousands separators"),
        (CLEAN.replace("30.0", "1,030.5"), "Line 4 has 3 cells"),
        ("dose,gain\n" + rows() * 300 + "1,030.5,2\n", "Line 1502 has 3 cells"),
        ("dose,gain\n" + rows() * 300 + "1,030.5,2,5\n", "Line 1502 has 4 cells"),
        ("id a b\n" + rows("{odd} {x} {y}") * 300 + "9 1.5\n", "Line 1502 has 2 cells"),
        ("a;b\n" + "987;5\n" * 5000 + "1.234;6\n", "--decimal"),
        (CLEAN.replace(",", ";").replace(".", ",") + "1.234;1\n", "Line 7, dose: '1.234'"),
        (CLEAN.replace(".", ","), "Line 1 has 2 cells"),
        ("dose,gain\n1,5,3\n1,25,4\n2,5,9\n", "Line 1 has 2 cells"),
        (CLEAN + CLEAN, "Line 7, dose: 'dose'"),
        (CLEAN.replace("30.0", '"30.0'), "quote"),
        ("site,dose,gain\n" + rows("s{i},{x},{y}") + "Total,33.875,15.85\n\n", "Line 7 .* totals"),
        ("id,dose,gain\n" + rows("{i},{x},{y}") + "Mean:,6.775,3.17\n", "Line 7 .* totals"),
        ("", "empty"),
        ("dose\n1.5\n2.5\n", "fewer than two columns"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_comment_can_be_the_header(read):
    assert read("# dose,gain\n" + rows(), ["gain", "dose"], header=1).x.tolist() == Y


def test_no_digits_are_lost(read):
    pair = read("a,b\n0.00000000000000001234,1700000000000000001\n0.5,1700000000000000002\n")
    assert (pair.x[0], pair.y[0]) == (1.234e-17, 1700000000000000001)


@pytest.mark.parametrize("minus", ["-", "−"])  # the second makes pandas read the column as text
def test_a_number_is_read_to_its_last_bit(read, minus):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=500) * 10.0 ** rng.integers(-20, 5, size=500)
    text = "a,b\n" + "".join(f"{number:.50f},0.5\n" for number in numbers)
    assert read(text.replace("-", minus)).x.tolist() == numbers.tolist()


def test_size_limits(read, tmp_path):
    assert read(gzip.compress(CLEAN.encode()), name="table.csv.gz").x.tolist() == X
    (tmp_path / "long.gz").write_bytes(gzip.compress(b"1,2\n" * 1000))
    with pytest.raises(InputError, match="when unpacked"):
        files.read_bytes(tmp_path / "long.gz", 200)
    with (tmp_path / "huge.csv").open("wb") as huge:
        huge.truncate(files.MOST_BYTES + 1)
    with pytest.raises(InputError, match="Too large"):
        files.read_bytes(tmp_path / "huge.csv")


@pytest.fixture
def sample(tmp_path):
    cause, noise = np.random.default_rng(0).uniform(size=(2, 2000))
    path, effect = tmp_path / "sample.csv", cause + noise
    np.savetxt(path, np.c_[effect, cause], delimiter=",", header="gain,dose", comments="")
    return path, cause, effect


def test_direction_gives_the_librarys_answer(command, sample):
    path, cause, effect = sample
    path.write_text(path.read_text() + "NA,1\n")
    for columns in ([], ["--columns", "DOSE", "gain"]):
        code, out, err = command("direction", path, "--json", *columns)
        verdict = json.loads(out)
        assert code == 0
        assert (verdict["cause"], verdict["effect"], verdict["rows"]) == ("dose", "gain", 2000)
        assert verdict["confidence"] == pytest.approx(lingam.direction(cause, effect).confidence)
        assert "Dropped 1 of 2,001 rows" in err
    assert command("direction", path)[1].startswith("dose -> gain\n")


def test_direction_states_its_assumption(command, sample):
    assumption = json.loads(command("direction", sample[0], "--json")[1])["assumption"]
    for word in ("linear", "non-Gaussian", "no confounder"):
        assert word in assumption
    assert command("direction", sample[0])[1].startswith(f"dose -> gain\n{assumption}\n")


def test_direction_names_a_curve(command, tmp_path):
    x, z = np.random.default_rng(5).normal(size=(2, 200))
    np.savetxt(path := tmp_path / "curve", np.c_[x, np.exp(0.4 * (x + 0.8 * z))])
    verdict = json.loads(command("direction", path, "--json")[1])
    assert (verdict["cause"], verdict["model_fits"], verdict["misfit"]) == (None, False, "curve")
    assert command("direction", path)[1].startswith("undecided\nThe relation is curved")


def test_direction_is_undecided_on_gaussians(command, tmp_path):
    np.savetxt(path := tmp_path / "g", np.random.default_rng(1).normal(size=(500, 2)).cumsum(1))
    verdict = json.loads(command("direction", path, "--json")[1])
    assert (verdict["cause"], verdict["effect"]) == (None, None)
    assert command("direction", path)[1].startswith(f"undecided\n{verdict['reason']}\n")


def test_an_error_is_one_line_in_the_files_words(command, tmp_path):
    (path := tmp_path / "flat.csv").write_text("dose,gain\n" + rows("{x},2.5") * 4)
    assert command("direction", path) == (2, "", f"error: {path}: 'gain' is constant.\n")
    assert command("direction", tmp_path / "absent.csv")[0] == 2


def test_direction_imports_nothing_heavy():
    script = (
        "import sys, ratesweep.sweeps.cli.commands, ratesweep.sweeps.cli.direction\n"
        "print(*{'xarray', 'zarr', 'ray', 'hydra', 'matplotlib', 'networkx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"
