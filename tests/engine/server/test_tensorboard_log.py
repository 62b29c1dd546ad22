import sys

import pytest
from support import FIXTURES

from hero_flwr import InputError, RunError


def points(folder, tag):
    """Every point in the files, with none of TensorBoard's own weeding."""
    loading = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")
    files = sorted((folder / "tensorboard").iterdir())
    events = [event for file in files for event in loading.LegacyEventFileLoader(str(file)).Load()]
    return [(event.step, value.simple_value) for event in events for value in event.summary.value if value.tag == tag]


def test_points_appear_as_rounds_end_and_a_resume_doubles_none(run, tmp_path):
    pytest.importorskip("tensorboard")
    flag = tmp_path / "flag"
    method = {"name": f"{FIXTURES}/probes.py:FAULTY", "flag": str(flag), "faults": {1: "raise"}, "in_round": 3}
    flag.touch()
    for wanted in (False, True, True):  # the setting is no part of the run's identity
        with pytest.raises(RunError, match="round 3"):
            run(method=method, eval__every=1, engine__tensorboard=wanted)
        assert (tmp_path / "run" / "tensorboard").exists() == wanted
    assert [step for step, _ in points(tmp_path / "run", "accuracy/test")] == [1, 2]
    flag.unlink()
    result = run(method=method, eval__every=1, engine__tensorboard=True)
    steps, accuracy = zip(*points(result.folder, "accuracy/test"), strict=True)
    assert (steps, accuracy[-1]) == ((1, 2, 3, 4), pytest.approx(result.accuracy))
    assert sum(value for _, value in points(result.folder, "payload_bytes/up")) == result.payload_bytes_up
    assert len(points(result.folder, "clients/loss")) == 4


def test_a_missing_tensorboard_is_explained_before_the_run(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(InputError, match=r"pip install 'hero-flwr\[tensorboard\]'"):
        run(engine__tensorboard=True)
    assert not (tmp_path / "run").exists()
