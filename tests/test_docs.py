"""The manual's examples, run as they are written."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

from ratesweep import analysis, sweeps

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_commands(page, command):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    ours = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("ratesweep ")]
    for arguments in ours:
        code, _, err = command(*arguments)
        assert code == 0, (arguments, err)
    return len(ours)


def test_the_readmes_study_and_the_pages_that_use_it(ray, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for block in blocks("README.md", r"\w+"):
        if name := re.match(r"# (study\.\w+)\n", block):
            Path(name[1]).write_text(block)
    for page in ("README", "docs/search", "docs/store", "docs/clusters", "docs/report"):
        assert run_commands(f"{page}.md", command)
    for page in ("README", "docs/analysis", "docs/report"):
        exec(blocks(f"{page}.md", "python")[-1], {})
    exponents = analysis.fit(sweeps.open("results/study.zarr"))
    assert exponents["exponent"].tolist() == pytest.approx([-1, 2, -1, 2], abs=0.1)
    assert run_commands("docs/exponents.md", command) == 4
    found = analysis.sample_complexity(sweeps.open("results/search.zarr").sel(estimator=["mean"]))
    assert found["sample_complexity"].tolist() == pytest.approx([500, 2000], rel=0.1)


@pytest.mark.parametrize("page", ["lingam", "rgg"])
def test_the_estimators_pages_run(page):
    found = blocks(f"docs/{page}.md", "python")
    assert "assert" in found[0]
    exec("\n".join(found), {})


def test_the_page_on_files(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    cause, noise, *points = np.random.default_rng(0).uniform(-1, 1, size=(6, 300))
    table = pd.DataFrame({"income": cause, "spending": cause + noise})
    table.to_csv("trial.csv", index=False)
    table.assign(age=noise).to_csv("survey.csv")
    np.save("correlations.npy", products := np.transpose(points) @ np.array(points))
    pd.DataFrame(np.argwhere(products > 0.3), columns=["from", "to"]).to_csv(
        "friends.csv", index=False
    )
    Path("results.csv").write_text(blocks("docs/data.md", "text")[0])
    assert run_commands("docs/data.md", command) == 6
    assert pd.read_csv("factors.csv").shape[1] == 5


def test_the_worked_example(ray, tmp_path, monkeypatch, command):
    monkeypatch.chdir(shutil.copytree(ROOT / "docs/example", tmp_path / "example"))
    assert run_commands("docs/example.md", command) == 4
    needed = analysis.sample_complexity(sweeps.open("rules.zarr")).set_index("estimator")
    assert needed["sample_complexity"].notna().all()
    assert needed.loc["adaptive", "high"] < needed.loc["third_moments", "low"]
    (row,) = analysis.fit(sweeps.open("density.zarr")).itertuples()
    assert (row.theory, row.exponent) == (-0.8, pytest.approx(-0.8, abs=0.07))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Jupyter's own
@pytest.mark.long
def test_the_notebook(tmp_path):
    notebook = nbformat.read(ROOT / "docs/example/notebook.ipynb", 4)
    check = "assert abs(exponents['exponent'].item() + 0.8) < 0.07 < rules['error'].mean() < 0.5"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    nbclient.execute(notebook, cwd=tmp_path, timeout=200)


@pytest.mark.long
def test_the_job_array(study):
    slurm = {"SLURM_ARRAY_TASK_ID": "3", "SLURM_CPUS_PER_TASK": "1"}
    slurm["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = ["bash", ROOT / "docs/cluster/array.sbatch", "study.yaml"]
    subprocess.run(script, env=os.environ | slurm, check=True)
    assert (sweeps.open("results/study.shard-3-of-10.zarr")["completed"] == 5).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
