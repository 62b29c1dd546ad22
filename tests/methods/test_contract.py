"""What every method must do, the user's own included. A new method is tested here by being registered.

A method that needs other settings to be quick on digits lists them in `contract/<name>.yaml`.
A value there that names a file of that folder means this file.
For the digits in another form, it names a `file.py:READER` and a model there.
"""

import contextlib
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from flwr.client import NumPyClient
from flwr.serverapp.strategy import Strategy
from support import FIXTURES, OWN_METHOD, QUICK, ROOT, outcome

import hero_flwr
from hero_flwr import files
from hero_flwr.config.reading import read
from hero_flwr.engine.dry_run import disk_needed
from hero_flwr.engine.experiment import prepare
from hero_flwr.methods import method_for, methods

NORMED = f"{FIXTURES}/parts.py:with_batch_norm"
NAMES = [*methods(), OWN_METHOD]
VARIED = ("fedavg", "fedproto", "glfc", "target", "tagfed", "fedweit")
"""Between them they use every hook. The quick suite gives only these the checks that train."""
pytestmark = pytest.mark.usefixtures("no_pages")


def each_method(quick, in_ci=NAMES):
    later = {name: pytest.mark.exhaustive if name in in_ci else pytest.mark.before_release for name in NAMES}
    marks = {name: [later[name]] * (name not in quick) for name in NAMES}
    return pytest.mark.parametrize("name", [pytest.param(n, marks=marks[n], id=n.rpartition("/")[2]) for n in NAMES])


class Killed(BaseException):
    """Passes every handler, as a kill does."""


def light(name):
    file = Path(__file__).parent / "contract" / f"{name.rpartition('/')[2]}.yaml"
    own = read(file) if file.exists() else {}
    return own | {key: str(path) for key, value in own.items() if (path := file.parent / str(value)).is_file()}


def passes(name, *checks):
    findings = hero_flwr.check(name, light(name), only=checks)
    assert [finding.status for finding in findings] == ["passed"] * len(checks), findings
    return findings


@contextlib.contextmanager
def killed_at_write(matches, count):
    """Die in the middle of the `count`-th write to a matching path, leaving a torn temporary file."""
    write, seen = files.write_bytes, itertools.count(1)

    def dying(path, content, *options):
        if matches(path) and next(seen) == count:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_name(f".{path.name}.1{files.PARTIAL}").write_bytes(content[: len(content) // 2])
            raise Killed
        write(path, content, *options)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(files, "write_bytes", dying)
        yield


@each_method(NAMES)
def test_it_is_a_flower_pair_that_states_its_sources(name):
    method = method_for(name)
    assert issubclass(method.strategy_class(), Strategy)
    assert issubclass(method.client_class(), NumPyClient)
    for field in method.settings.model_fields.values():
        assert field.description
        assert field.json_schema_extra["source"]
    assert method.fidelity in ("reference", "undeclared") or method.differences
    if name in methods():
        assert all((ROOT / half / f"{name.replace('-', '_')}.py").exists() for half in ("strategies", "clients"))


@each_method(VARIED)
def test_it_resumes_to_the_same_bits_and_ignores_evaluations(name):
    passes(name, "resume", "evaluations")


@each_method(VARIED, in_ci=())
def test_it_learns_digits(name):
    (finding,) = passes(name, "learns")
    assert float(re.search(r"scores ([\d.]+)", finding.detail)[1]) > 60  # the bar is lower for digits in another form


@each_method(VARIED)
def test_it_copes_with_tiny_shards_absences_and_uneven_streams(name):
    passes(name, "tiny-shards", "absences", "uneven")


@pytest.mark.slow
@each_method((), in_ci=(*VARIED, OWN_METHOD))
def test_it_gives_the_same_bits_on_ray(name):
    passes(name, "ray")


@each_method(("fedproto", "fedkd"), in_ci=VARIED)
def test_a_static_run_that_is_killed_in_the_middle_of_a_write_resumes_to_the_same_bits(name, tmp_path):
    keys = QUICK | {"method.name": name, "model.name": NORMED, "stream.train_per_class": 16} | light(name)
    keys |= {"stream.scenario": "static", "stream.tasks": 1, "stream.rounds": 4, "stream.participation": 0.75}
    whole, broken = hero_flwr.run(keys, out=tmp_path / "whole").folder, tmp_path / "broken"
    kills = [(lambda path: path.name == "checkpoint.safetensors", count) for count in (2, 3)]  # rows are written first
    if any(whole.glob("state/*/client-*/*.json")):
        kills.append((lambda path: path.parent.name.startswith("client-"), 2))
    for kill in kills:
        with killed_at_write(*kill):
            hero_flwr.run(keys, out=broken)
    with pytest.raises(hero_flwr.InputError, match=r"train\.lr was .* and is now 0\.0123"):
        hero_flwr.run(keys | {"train.lr": 0.0123}, out=broken)
    assert outcome(hero_flwr.run(keys, out=broken).folder) == outcome(whole)
    assert not list(broken.rglob(f"*{files.PARTIAL}"))


@each_method(("glfc", "target", "tagfed"), in_ci=VARIED)
def test_the_disk_estimate_is_near_the_peak_of_the_state(name, tmp_path, monkeypatch):
    keys = QUICK | {"method.name": name, "model.name": "cnn-bn", "stream.train_per_class": 16} | light(name)
    keys |= {"stream.clients": 6, "stream.tasks": 4}
    write, sizes = files.write_bytes, []

    def measuring(path, content, *options):
        held = sum(file.stat().st_size for file in tmp_path.glob("state/**/*.safetensors"))
        sizes.append(held + len(content) * (path.suffix == ".safetensors"))
        write(path, content, *options)

    estimate = disk_needed(prepare(keys), tmp_path)
    monkeypatch.setattr(files, "write_bytes", measuring)
    hero_flwr.run(keys, out=tmp_path)
    assert 0.4 < max(sizes) / estimate < 1.5


def test_only_the_traces_participants_train_and_every_client_is_scored(run):
    stream = {"clients": 10, "participation": 0.3, "alpha": 0.05, "rho": 1.0, "train_per_class": 16}
    result = run(method="fedproto", stream=stream)  # the stream of the check `absences`
    stream = hero_flwr.streams.load(result.folder / "stream")
    labels = hero_flwr.datasets.load(stream.dataset).y
    first = [stream.shards["train"].of(k, stream.plan.orders[k][0]) for k in stream.plan.participation[0][0]]
    assert len(set(labels[np.concatenate(first)])) < 10
    assert len(set(itertools.chain(*stream.plan.participation[0]))) < 10

    trained = result.traffic.query("phase == 'train'").groupby("round")["client"].unique()
    assert [sorted(clients) for clients in trained] == list(itertools.chain(*stream.plan.participation))
    assert len(result.scores) == 10 * (1 + 2)
