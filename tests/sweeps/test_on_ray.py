"""One real sweep that loses a worker, is interrupted, is killed, and ends as single runs do."""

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


@pytest.mark.slow
def test_a_battered_sweep_equals_single_runs(run, tmp_path):
    flag, root, file = tmp_path / "flag", tmp_path / "sweep", tmp_path / "sweep.yaml"
    hang = {"method.flag": str(flag), "method.faults.1": "hang"}
    config = QUICK | {
        "engine.name": "ray",
        "engine.workers": 1,
        "sweep": {"method": [OWN_METHOD, FAULTY, FAULTY_LOCAL], "setting": ["joint-hard"], "seed": [3]},
        "per_method": {"probes.py:FAULTY": hang, "probes.py:FAULTY_LOCAL": hang},
    }
    file.write_text(json.dumps(config))

    def hanging(process):
        flag.write_text("")
        wait_until(flag.read_text, process)
        return psutil.Process(process.pid).children(recursive=True)

    def jobs(field):
        return [job[field] for job in json.loads((root / "sweep.json").read_text())["jobs"]]

    process = start_hero("sweep", file, "--out", root, start_new_session=True)
    running(hanging(process), "ray::Worker")[0].kill()
    family = hanging(process)  # a new worker has gone on to the third job
    with pytest.raises(InputError, match="Another sweep is using"):
        hero_flwr.sweep(file, out=root)
    os.killpg(process.pid, signal.SIGINT)
    error = process.communicate(timeout=120)[1]  # the job alone would hang for 300 s
    assert (process.returncode, "Interrupted" in error, "Traceback" in error) == (1, True, False), error
    assert not survivors(family, seconds=5)
    assert jobs("status") == ["done", "failed", "pending"]
    assert "worker was lost" in jobs("error")[1]
    assert [rounds_done(root / folder) for folder in jobs("folder")] == [4, 1, 1]

    process = start_hero("sweep", file, "--out", root)
    family = hanging(process)
    workers = running(family, "ray::Worker")
    (scratch,) = {Path(child.environ()["HOME"]) for child in running(family, "gcs_server")} - {Path.home()}
    process.kill()
    assert not survivors(workers)
    for straggler in survivors(family, seconds=0):  # Ray's agents take a minute to notice
        straggler.kill()
    process.communicate()
    shutil.rmtree(scratch, ignore_errors=True)  # a killed process cannot remove Ray's folder

    flag.unlink()
    done = hero_flwr.sweep(file, out=root)
    assert jobs("status") == ["done"] * 3
    for result, (method, keys) in zip(
        done.results, [(OWN_METHOD, {}), (FAULTY, hang), (FAULTY_LOCAL, hang)], strict=True
    ):
        single = run(result.method, method=method, seed=3, stream__alpha=0.1, stream__rho=1, **keys)
        assert outcome(result.folder) == outcome(single.folder)
    last_workers = {result.table("timing")["worker"].dropna().iloc[-1] for result in done.results[1:]}
    assert len(last_workers) == 1
    assert done.report.exists()
    assert sorted(pd.read_csv(root / "report" / "results.csv")["method"]) == ["cosine", "faulty", "faulty-local"]
