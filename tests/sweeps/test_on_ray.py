"""One real sweep that loses a worker, is killed, is interrupted, and ends as single runs do."""

import json
import os
import shutil
import signal
from pathlib import Path

import pandas as pd
import psutil
import pytest
from support import FIXTURES, OWN_METHOD, QUICK, outcome, rounds_done, running, start_hero, survivors, wait_until

import hero_flwr
from hero_flwr import InputError

FAULTY, FAULTY_LOCAL = (f"{FIXTURES}/probes.py:{name}" for name in ("FAULTY", "FAULTY_LOCAL"))


def hanging(process, flag):
    """Wait until a job hangs on `flag`, and return the sweep's processes."""
    flag.write_text("")
    wait_until(flag.read_text, process)
    return psutil.Process(process.pid).children(recursive=True)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_battered_sweep_equals_single_runs(run, tmp_path):
    flag, later, root, file = (tmp_path / name for name in ("flag", "later", "sweep", "sweep.yaml"))
    hang = {"method.flag": str(flag), "method.faults.1": "hang"}
    config = QUICK | {
        "engine.name": "ray",
        "engine.workers": 1,
        "sweep": {"method": [OWN_METHOD, FAULTY, FAULTY_LOCAL], "setting": ["joint-hard"], "seed": [3]},
        "per_method.probes.py:FAULTY": hang,
        "per_method.probes.py:FAULTY_LOCAL": hang | {"sweep.method.flag": [str(flag), str(later)]},
    }
    file.write_text(json.dumps(config))

    def jobs(field):
        return [job[field] for job in json.loads((root / "sweep.json").read_text())["jobs"]]

    process = start_hero("sweep", file, "--out", root)
    running(hanging(process, flag), "ray::Worker")[0].kill()
    family = hanging(process, flag)  # a new worker has gone on to the third job
    wait_until(lambda: jobs("status") == ["done", "failed", "pending", "pending"], process)
    assert "worker was lost" in jobs("error")[1]
    with pytest.raises(InputError, match="Another sweep is using"):
        hero_flwr.sweep(file, out=root)
    (scratch,) = {Path(child.environ()["HOME"]) for child in running(family, "gcs_server")} - {Path.home()}
    workers = running(family, "ray::Worker")
    process.kill()
    assert not survivors(workers)
    for straggler in survivors(family, seconds=0):  # Ray's agents are slow to notice
        straggler.kill()
    process.communicate()
    shutil.rmtree(scratch, ignore_errors=True)  # a killed process cannot remove Ray's folder
    assert [rounds_done(root / folder) for folder in jobs("folder")] == [4, 1, 1, -1]

    flag.unlink()
    process = start_hero("sweep", file, "--out", root, start_new_session=True)
    family = hanging(process, later)
    os.killpg(process.pid, signal.SIGINT)
    error = process.communicate(timeout=120)[1]  # the job alone would hang for 300 s
    assert (process.returncode, "Interrupted" in error, "Traceback" in error) == (1, True, False), error
    assert not survivors(family, seconds=5)
    assert jobs("status") == ["done", "done", "done", "pending"]

    later.unlink()
    done = hero_flwr.sweep(file, out=root, engine="inprocess")
    singles = [
        outcome(run(name, method=method, seed=3, stream__alpha=0.1, stream__rho=1).folder)
        for name, method in (("own", OWN_METHOD), ("shared", FAULTY), ("local", FAULTY_LOCAL))
    ]
    assert [outcome(result.folder) for result in done.results] == [*singles, singles[2]]
    assert len({result.table("timing")["worker"].dropna().iloc[-1] for result in done.results[1:3]}) == 1
    assert done.report.exists()
    assert set(pd.read_csv(root / "report" / "results.csv")["method"]) == {"cosine", "faulty", "faulty-local"}
