"""A run that b2a2cdf made from rotated grey TIFFs, which it garbled."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from release.test_stored_files import unpack_release
from table_support import SMALL

import hero_flwr

pytestmark = pytest.mark.exhaustive


def test_it_still_exports_and_a_new_run_reads_them_upright(tmp_path, tmp_path_factory):
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (80, 12, 20), dtype=np.uint8)):
        (folder := tmp_path / "scans" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.tif", tiffinfo={274: 6})
    keys = SMALL | {"dataset.name": "folder", "dataset.path": str(tmp_path / "scans"), "dataset.size": 16}
    write = "import hero_flwr, json, sys; hero_flwr.run(json.loads(sys.argv[1]), out='run')"
    environment = os.environ | {"PYTHONPATH": str(unpack_release(tmp_path_factory.mktemp("release")))}
    subprocess.run([sys.executable, "-c", write, json.dumps(keys)], cwd=tmp_path, env=environment, check=True)
    assert (hero_flwr.export(tmp_path / "run", tmp_path / "models") / "manifest.json").is_file()
    assert hero_flwr.stream(keys).fingerprint not in (tmp_path / "run" / "stream" / "config.yaml").read_text()
