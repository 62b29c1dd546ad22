import copy
import itertools
import json
import shutil

import pytest
from support import QUICK

import hero_flwr
from hero_flwr import files
from hero_flwr.config.reading import flatten, nest
from hero_flwr.reports import contents, entries, studies

HEADER = ["stage", "round", "client", "task", "split", "model", "metric", "score", "samples"]


@pytest.fixture(scope="session")
def real_run(tmp_path_factory, private_cache):
    return hero_flwr.run(QUICK, out=tmp_path_factory.mktemp("real") / "run").folder


@pytest.fixture(scope="session")
def originals(real_run):
    names = ("config.yaml", "method.yaml", "stream/config.yaml", "stream/audit.json")
    return [files.read(real_run / name) for name in names]


def continual_scores(afa, af, b10):
    """Two clients and two tasks that give exactly these three scores."""
    for client, final in enumerate([b10, 2 * afa - b10]):
        yield from [(0, 2, client, 0, final + 2 * af), (1, 4, client, 0, final), (1, 4, client, 1, final)]


class Runs:
    """Copies of one real run, with other settings and scores."""

    def __init__(self, source, originals, root):
        self.source, self.originals, self.root, self.numbers, self.jobs = source, originals, root, itertools.count(), []

    def settings(self, method, cell, seed, keys):
        place = {"method.name": method, "stream.alpha": cell[0], "stream.rho": cell[1], "seed": seed}
        return flatten(self.originals[0]) | place | {key.replace("__", "."): value for key, value in keys.items()}

    def add(self, method="fedavg", afa=50, af=10, b10=None, *, cell=(100, 0), seed=0, curve=None, **keys):
        """`card`, `stream`, `audit` and `record` change those files; other keys are settings."""
        _, card, stream, audit = copy.deepcopy(self.originals)
        changes = {name: keys.pop(name, {}) for name in ("card", "stream", "audit", "record")}
        metric = keys.pop("metric", "accuracy")
        if curve:
            keys = {"stream__scenario": "static", "stream__tasks": 1, "stream__rounds": len(curve), **keys}
        settings = self.settings(method, cell, seed, keys)
        config, folder = nest(settings), self.root / f"{next(self.numbers):03}"
        stream |= {key: config[key] for key in ("seed", "dataset", "stream")} | changes["stream"]
        shutil.copytree(self.source, folder, ignore=shutil.ignore_patterns("state", "*.html"))
        for name, content in {
            "config.yaml": config,
            "method.yaml": card | {"name": method} | changes["card"],
            "stream/config.yaml": stream,
            "stream/audit.json": audit | changes["audit"],
            "run.json": {"id": "0", "stream_hash": files.digest(stream | {"dataset": None})} | changes["record"],
        }.items():
            (folder / name).write_text(json.dumps(content, ensure_ascii=False))
        static = [(0, number, 0, 0, score) for number, score in enumerate(curve or (), 1)]
        scores = static or continual_scores(afa, af, afa if b10 is None else b10)
        rows = [(*place, "test", "global", metric, score, 10) for *place, score in scores]
        (folder / "scores.csv").write_bytes(files.csv_bytes([HEADER, *rows]))
        self.jobs.append({"folder": folder.name, "status": "done", "settings": settings, "method": method})
        return folder

    def unfinished(self, method, status="failed", *, cell=(100, 0), seed=0, **keys):
        job = {"folder": f"{next(self.numbers):03}", "status": status, "error": "Stopped in round 1", "method": method}
        self.jobs.append(job | {"settings": self.settings(method, cell, seed, keys)})
        files.write_json(self.root / "sweep.json", {"jobs": self.jobs})

    def sections(self):
        return contents.tabulated(studies.arrange(entries.find([self.root])))

    def tables(self):
        return {table.name: table for section in self.sections() for table in section.tables}

    def texts(self):
        """Each table as lines of text, with the best between asterisks."""
        return {
            name: [[f"*{text}*" if best else text for text, best in row] for row in table.texts()]
            for name, table in self.tables().items()
        }


@pytest.fixture
def runs(real_run, originals, tmp_path):
    return Runs(real_run, originals, tmp_path / "runs")
