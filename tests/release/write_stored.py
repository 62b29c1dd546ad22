"""Run by the released code: store what a user of that release would have on disk.

The working directory holds plan.json. Unbroken runs and the sweep go to `whole`. `stopped` gets a copy of each from
the moment before round 4 is committed, which is what a kill at that moment leaves.
"""

import json
import os
import shutil
from pathlib import Path

import hero_flwr
from hero_flwr import files, reports, trees
from hero_flwr.reports import page

STORE = Path.cwd()
WHOLE, STOPPED = STORE / "whole", STORE / "stopped"
write_bytes = files.write_bytes


def write_and_copy(path, content, *options):
    if path.name == "checkpoint.safetensors" and trees.loads(content, path)["round"] == 4:
        run = path.absolute().parents[1]
        if run.parent.name == "runs":
            shutil.copytree(run, STOPPED / run.relative_to(WHOLE))
        elif run.parent.name == "jobs" and len(list(run.parent.glob("*/results.csv"))) == 1:
            shutil.copytree(WHOLE / "sweep", STOPPED / "sweep")
    write_bytes(path, content, *options)


def main():
    plan = json.loads((STORE / "plan.json").read_text())
    files.write_bytes = write_and_copy
    page.render, reports.write_report, os.fsync = lambda *_: "", lambda *_: [], lambda _: None
    WHOLE.mkdir()
    os.chdir(WHOLE)
    folders = {name: hero_flwr.run(keys).folder for name, keys in plan["runs"].items()}
    hero_flwr.sweep(plan["sweep"], out=WHOLE / "sweep")
    hero_flwr.export(folders["fedavg"], STORE / "export")
    hero_flwr.deploy.init(STORE / "kits", server=plan["server"], sites=["north", "south"], shared_data=True)
    written = {"code": hero_flwr.__file__, "runs": {name: folder.name for name, folder in folders.items()}}
    (STORE / "written.json").write_text(json.dumps(written))


if __name__ == "__main__":
    main()
