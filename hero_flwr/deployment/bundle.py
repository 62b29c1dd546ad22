"""The Flower app of one run: its settings, its stream, and the user's own code files. No data is in it."""

from pathlib import Path

import yaml

from hero_flwr import files
from hero_flwr.config.identity import with_code_files
from hero_flwr.engine.common.job import Job
from hero_flwr.errors import InputError
from hero_flwr.flower_internals import build_fab
from hero_flwr.streams.storage import FILES

MAX_BYTES = 10_000_000
"""Flower takes 10 MiB, with the archive's own overhead."""
_PROJECT = b"""\
[project]
name = "hero-job"
version = "1.0.0"

[tool.flwr.app]
publisher = "hero"

[tool.flwr.app.components]
serverapp = "hero_job:server"
clientapp = "hero_job:client"

[tool.flwr.app.config]
out = ""
"""
_APPS = b"""\
from pathlib import Path

from hero_flwr.deployment.envelope import around
from hero_flwr.deployment.submitted import server
from hero_flwr.engine.apps import client_app

client = around(client_app(Path(__file__).parent / "job"))
"""


def bundle(job: Job) -> bytes:
    contents = {
        "pyproject.toml": _PROJECT,
        "hero_job.py": _APPS,
        "job/run.json": (job.folder / "run.json").read_bytes(),
    }
    places: dict[Path, str] = {}

    def ship(file: Path) -> Path:
        place = Path("code", places.setdefault(file.parent, str(len(places))), file.name)
        # A file that only the sites have is named in their own site.yaml.
        for path in job.code.reach(job.code.texts.keys() & {file.resolve()}):
            if path.is_relative_to(folder := file.resolve().parent):
                if path.name.startswith("test_") or path.name.endswith("_test.py"):
                    raise InputError(f"Flower sends no file named like a test, such as {path}. Rename it.")
                contents[f"job/{place.parent / path.relative_to(folder)}"] = job.code.texts[path]
        return place

    config = files.read(job.folder / "config.yaml")
    config["engine"] = {key: value for key, value in config["engine"].items() if key not in ("wandb", "trackers")}
    config = with_code_files(config, ship)
    contents["job/config.yaml"] = yaml.safe_dump({"format": files.FORMAT, **config}).encode()
    if not job.own_data:
        contents |= {f"job/stream/{name}": (job.folder / "stream" / name).read_bytes() for name in FILES}
    size = sum(map(len, contents.values()))
    if size > MAX_BYTES:
        raise InputError(
            f"The stream and code files have {size / 1e6:.1f} MB, and Flower sends sites at most 10 MB. "
            "Lower stream.train_per_class, or give the sites their own data."
        )
    return build_fab(contents)
