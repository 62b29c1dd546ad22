"""The built wheel, away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
from support import QUICK, ROOT, pairs


@pytest.mark.slow
def test_the_wheel_runs_a_preset_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    (wheel,) = tmp_path.glob("*.whl")  # built from the sdist, so that is whole as well
    assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(wheel).namelist()} == {"hero_flwr"}
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-index",
        "--target",
        tmp_path / "site",
        wheel,
    ]
    subprocess.run(install, check=True, capture_output=True)

    def installed(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([tmp_path / "site/bin/hero", *arguments], cwd=tmp_path, env=environment)

    presets = json.loads(installed("list", "presets", "--json"))
    assert len(presets) == len(list(ROOT.glob("configs/**/*.yaml")))
    assert all(preset["file"].startswith(str(tmp_path / "site")) for preset in presets)
    assert b"fedavg" in installed("run", "demo", *pairs(QUICK))
