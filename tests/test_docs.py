import re
import shlex
from pathlib import Path

import pytest

from ratesweep import analysis, sweeps

README = (Path(__file__).parents[1] / "README.md").read_text()


def test_the_example_runs_as_written(ray, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for block, name in re.findall(r"```\w+\n(# (study\.\w+)\n.*?)```", README, re.DOTALL):
        Path(name).write_text(block)
    lines = re.findall(r"^ratesweep (.*)", README, re.MULTILINE)
    assert [command(*shlex.split(line, comments=True))[0] for line in lines] == [0] * 5
    exec(re.search(r"```python\n(from ratesweep.*?)```", README, re.DOTALL)[1], {})
    exponents = analysis.fit(sweeps.open("results/study.zarr"))
    assert exponents["exponent"].tolist() == pytest.approx([-1, 2, -1, 2], abs=0.1)


@pytest.mark.parametrize("page", ["lingam", "rgg"])
def test_the_estimators_pages_run(page):
    text = (Path(__file__).parents[1] / "docs" / f"{page}.md").read_text()
    (block,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert "assert" in block
    exec(block, {})
