"""Runs that b2a2cdf made from tables: one that it read correctly, and ones that it misread."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from release.test_stored_files import unpack_release
from table_support import NAMES, SMALL, A, N, Y, clean, saved

import hero_flwr
from hero_flwr.errors import InputError

pytestmark = pytest.mark.exhaustive
TABLES = {
    "clean": clean(sex=np.where(A > 1, "f", "m"), income=1000 * (A + 9).round(1)),
    "identifier": clean(PatientID=100_000 + np.arange(N), seconds=1_700_000_000 + 20 * Y),
    "marker": clean(label=np.where(np.arange(N) % 10, NAMES, ".")),
}
WRITE = "import sys, json, hero_flwr\nfor out, keys in json.loads(sys.argv[1]).items(): hero_flwr.run(keys, out=out)"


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
    with pytest.raises(InputError):
        hero_flwr.run(runs[name], out=folder / name)
    hero_flwr.run(runs[name], dataset__safeguards=False, out=folder / name)
    assert (folder / name / "scores.csv").read_text() == before
