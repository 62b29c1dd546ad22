"""A run folder cannot be fooled by accident."""

import json
import re
import shutil

import pytest
from own_code import SMALL, edit, stopped_after
from support import outcome

import hero_flwr
from hero_flwr import HeroError, InputError

KEYS = SMALL | {"method.name": "fedproto"}
RESTED_ON = ["config.yaml", "method.yaml", "run.json", "scores.csv", "traffic.csv", "timing.csv", "diagnostics.csv"]
RESTED_ON += [f"stream/{name}" for name in ("config.yaml", "tasks.json", "client_shards.json", "participation.json")]
pytestmark = pytest.mark.usefixtures("no_pages")


def halve(path):
    """At the end of a line, so that the file still parses."""
    content = path.read_bytes()
    path.write_bytes(content[: content.rfind(b"\n", 0, len(content) // 2) + 1] or content[:40])


def change_a_digit(path):
    anchor = {"config.yaml": "seed: ", "run.json": '"seed": '}.get(path.name, r"[\[,:] ?")
    path.write_text(re.sub(rf"({anchor})(\d)", lambda m: m[1] + str((int(m[2]) + 1) % 10), path.read_text(), count=1))


@pytest.fixture(scope="module")
def originals(tmp_path_factory, private_cache):
    root = tmp_path_factory.mktemp("originals")
    hero_flwr.run(KEYS, out=root / "finished")
    with stopped_after(3):
        hero_flwr.run(KEYS, out=root / "stopped")
    return root


@pytest.fixture
def finished(originals, tmp_path):
    return shutil.copytree(originals / "finished", tmp_path / "finished")


@pytest.fixture
def stopped(originals, tmp_path):
    return shutil.copytree(originals / "stopped", tmp_path / "stopped")


@pytest.mark.parametrize("harm", [halve, change_a_digit, lambda path: path.unlink()], ids=["halved", "edited", "gone"])
@pytest.mark.parametrize("name", RESTED_ON)
def test_damage_is_named_by_whatever_opens_the_folder(finished, stopped, tmp_path, name, harm):
    uses = [lambda: hero_flwr.run(KEYS, out=stopped), lambda: hero_flwr.run(KEYS, out=finished)]
    uses += [lambda: hero_flwr.export(finished, tmp_path / "models"), lambda: hero_flwr.Result(finished)]
    uses += [lambda: hero_flwr.report(finished, out=tmp_path / "report")]
    harm(finished / name)
    harm(stopped / name)
    for use in uses:
        with pytest.raises(InputError, match=name if (finished / "run.json").exists() or name != "run.json" else None):
            use()


def test_an_edited_config_does_not_pass_for_the_runs(stopped):
    edit(stopped / "config.yaml", "lr: 0.05", "lr: 0.5")
    with pytest.raises(InputError, match=r"train\.lr is 0\.5 there, and the run had 0\.05"):
        hero_flwr.run(stopped / "config.yaml", out=stopped)
    result = hero_flwr.run(stopped / "config.yaml", out=stopped, fresh=True)
    assert result.afa == hero_flwr.run(KEYS, train__lr=0.5, out=stopped.parent / "other").afa


def test_a_run_without_its_state_is_still_checked(finished, tmp_path):
    shutil.rmtree(finished / "state")
    assert hero_flwr.Result(finished).afa
    halve(finished / "scores.csv")
    with pytest.raises(InputError, match=r"scores\.csv is shorter"):
        hero_flwr.report(finished, out=tmp_path / "report")


def test_an_edited_summary_is_computed_again(finished):
    afa, stored = hero_flwr.Result(finished).afa, json.loads((finished / "report.json").read_text())
    stored["summary"]["afa"] = 99.0
    (finished / "report.json").write_text(json.dumps(stored))
    assert hero_flwr.Result(finished).afa == afa != 99


@pytest.mark.parametrize("suffix", ["json", "safetensors"])
def test_another_clients_state_is_not_taken_for_its_own(stopped, suffix):
    for path in stopped.glob(f"state/*/client-0/*.{suffix}"):
        shutil.copy(path, path.parents[1] / "client-1")
    with pytest.raises(HeroError, match=rf"client-1/.*\.{suffix} .*another client's"):
        hero_flwr.run(KEYS, out=stopped)


def test_what_changes_no_result_is_no_damage(finished, stopped):
    whole = outcome(finished)
    edit(stopped / "config.yaml", "workers: null", "workers: 3  # more")
    with (stopped / "scores.csv").open("a") as log:
        log.write("1,4,0,a torn ro")
    assert outcome(hero_flwr.run(KEYS, out=stopped).folder) == whole
    afa = hero_flwr.Result(finished).afa
    for path in [*finished.glob("*.csv"), *finished.glob("*.yaml"), *finished.glob("stream/*")]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert hero_flwr.Result(finished).afa == hero_flwr.run(KEYS, out=finished).afa == afa
