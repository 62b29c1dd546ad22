"""Runs that b2a2cdf made from tables: one that it read correctly, and ones that it misread."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from release.test_stored_files import unpack_release
from table_support import NAMES, SMALL, A, N, Y, clean, saved

import hero_flwr
from hero_flwr.errors import HeroWarning

pytestmark = pytest.mark.exhaustive
TABLES = {
    "clean": clean(sex=np.where(A > 1, "f", "m"), income=1000 * (A + 9).round(1)),
    "identifier": clean(PatientID=100_000 + np.arange(N), seconds=1_700_000_000 + 20 * Y),
    "marker": clean(label=np.where(np.arange(N) % 10, NAMES, ".")),
}
WRITE = """
import contextlib, json, sys
import hero_flwr
from hero_flwr.engine import journal

runs = json.loads(sys.argv[1])
for out, keys in runs.items():
    hero_flwr.run(keys, out=out)
hero_flwr.sweep(runs["marker"] | {"sweep.seed": [0]}, out="sweep")


def commit_and_stop(*arguments, commit=journal.Journal.commit, **named):
    commit(*arguments, **named)
    if arguments[0].round == 2:
        raise KeyboardInterrupt


journal.Journal.commit = commit_and_stop
for out, keys in runs.items():
    with contextlib.suppress(KeyboardInterrupt):
        hero_flwr.run(keys, out=f"{out}-stopped")
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    release, folder = unpack_release(tmp_path_factory.mktemp("release")), tmp_path_factory.mktemp("tables")
    runs = {
        name: SMALL | {"dataset.name": "table", "dataset.path": str(saved(folder, table)), "dataset.label": "label"}
        for name, table in TABLES.items()
    }
    environment = os.environ | {"PYTHONPATH": str(release)}
    subprocess.run([sys.executable, "-c", WRITE, json.dumps(runs)], cwd=folder, env=environment, check=True)
    return folder, runs


def test_a_table_that_was_read_correctly_gives_the_same_run(stored, tmp_path):
    folder, runs = stored
    hero_flwr.run(runs["clean"], out=tmp_path / "run")
    for name in ("scores.csv", "stream/config.yaml"):
        assert (tmp_path / "run" / name).read_text() == (folder / "clean" / name).read_text()


@pytest.mark.parametrize("name", ["identifier", "marker"])
def test_a_run_on_a_misread_table_reports_exports_and_resumes(stored, tmp_path, name):
    folder, runs = stored
    before = (folder / name / "scores.csv").read_text()
    hero_flwr.report(folder / name, out=tmp_path / "report")
    hero_flwr.export(folder / name, out=tmp_path / "models")
    manifest = json.loads((tmp_path / "models" / "manifest.json").read_text())
    assert (tmp_path / "report" / "report.html").exists()
    assert "patientid" in manifest["inputs"]["columns"] or "." in manifest["class_names"]
    assert not (folder / f"{name}-stopped" / "results.csv").exists()
    for run in (folder / name, folder / f"{name}-stopped"):
        with pytest.warns(HeroWarning, match="misread this data"):
            hero_flwr.run(runs[name], out=run)
        assert (run / "scores.csv").read_text() == before


def test_a_fresh_start_reads_the_table_anew(stored, tmp_path):
    folder, runs = stored
    run = shutil.copytree(folder / "identifier", tmp_path / "run")
    hero_flwr.export(hero_flwr.run(runs["identifier"], out=run, fresh=True).folder, out=tmp_path / "models")
    assert json.loads((tmp_path / "models" / "manifest.json").read_text())["inputs"]["columns"] == ["a", "b", "seconds"]


def test_a_sweep_on_a_misread_table_goes_on_with_its_own_reading(stored):
    folder, runs = stored
    with pytest.warns(HeroWarning, match="misread this data"):
        hero_flwr.sweep(runs["marker"] | {"sweep.seed": [0, 1]}, out=folder / "sweep")
    jobs = json.loads((folder / "sweep" / "sweep.json").read_text())["jobs"]
    assert [job["status"] for job in jobs] == ["done", "done"]
    assert (folder / "sweep" / jobs[0]["folder"] / "scores.csv").read_text() == (
        folder / "marker" / "scores.csv"
    ).read_text()
