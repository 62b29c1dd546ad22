"""Whole runs on the in-process engine."""

import errno
import json
import shutil
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
import yaml
from safetensors.numpy import save
from support import FIXTURES, OWN_METHOD, QUICK, client_states, hero, outcome, pairs, rounds_done

import hero_flwr
from hero_flwr import InputError, RunError, files, streams
from hero_flwr.engine.common.folder import locked
from hero_flwr.engine.server.journal import read_checkpoint

TALKATIVE, FAULTY = (f"{FIXTURES}/probes.py:{name}" for name in ("TALKATIVE", "FAULTY"))
HEADERS = {
    "scores": "stage,round,client,task,split,model,metric,score,samples",
    "traffic": "stage,round,phase,client,direction,carrier,payload_bytes,serialized_bytes",
    "timing": "stage,round,client,phase,seconds",
    "results": "dataset,scenario,method,seed,alpha,rho,afa,af,b10,h_stat,psi_pair,psi_ref,accuracy",
}


def test_the_command_writes_the_run_folder_and_resumes_in_the_default_one(tmp_path):
    printed = hero("run", *pairs(QUICK), "method.name=fedproto", cwd=tmp_path).stdout
    (folder,) = (tmp_path / "runs").iterdir()
    assert f"Report: {folder}/report.html" in printed
    for name, header in HEADERS.items():
        assert (folder / f"{name}.csv").read_text().startswith(header)
    assert yaml.safe_load((folder / "config.yaml").read_text())["versions"]["hero_flwr"] == hero_flwr.__version__
    weight = yaml.safe_load((folder / "method.yaml").read_text())["hyperparameters"]["method.lam"]
    assert (weight["value"], "total.sh" in weight["source"], "λ/(B·K)" in weight["meaning"]) == (10, True, True)
    timing = (folder / "timing.csv").read_text()
    assert hero("run", *pairs(QUICK), "method.name=fedproto", cwd=tmp_path).stdout == printed
    assert (folder / "timing.csv").read_text() == timing


def test_another_seed_changes_weights_sampling_and_batches(run, tmp_path):
    first, second = (run(f"s{seed}", seed=seed, stream__participation=0.5, train__lr=0) for seed in (0, 1))
    assert outcome(first.folder)["server"] != outcome(second.folder)["server"]  # lr 0 leaves the initial weights
    plans = [streams.load(result.folder / "stream").plan for result in (first, second)]
    assert plans[0].participation != plans[1].participation

    (tmp_path / "w.safetensors").write_bytes(save(read_checkpoint(first.folder)["strategy"]["weights"].arrays))
    same_start = {
        "stream": first.folder / "stream",
        "model__weights": dict.fromkeys(range(4), tmp_path / "w.safetensors"),
    }
    losses = [outcome(run(f"b{seed}", seed=seed, **same_start).folder)["diagnostics"] for seed in (0, 1)]
    assert losses[0] != losses[1]  # with one stream and one start, only the batch order is left to differ


def test_prototypes_are_metered_apart_from_ids_and_framing(run):
    result = run(method="fedproto", model__feature_dim=512, stream={"tasks": 1, "alpha": 100})
    up = result.traffic.query("round == 1 and client == 0 and phase == 'train' and direction == 'up'")
    assert dict(zip(up["carrier"], up["payload_bytes"], strict=True)) == {
        "prototypes": 20_480,
        "prototypes.ids": 80,
        "framing": 0,
    }
    assert (up["serialized_bytes"] > up["payload_bytes"]).all()
    assert set(result.traffic["phase"]) == {"describe", "train", "eval"}


def test_the_users_own_method_sends_its_own_number_of_rows(run):
    result = run(method={"name": OWN_METHOD, "strength": 0.5}, stream={"tasks": 1, "alpha": 0.1})
    up = result.traffic.query("round == 1 and direction == 'up' and carrier == 'directions'")["payload_bytes"]
    assert up.nunique() > 1
    assert (up % (128 * 4) == 0).all()


def test_hooks_run_in_order_and_a_cached_carrier_travels_once_a_stage(run):
    result = run(method=TALKATIVE, stream={"participation": 0.5, "rounds": 3, "clients": 6}, eval__every=1)
    trace = streams.load(result.folder / "stream").plan.participation
    assert any(len({k for clients in stage for k in clients}) < 6 for stage in trace)
    for client, state in client_states(result.folder).items():
        fits = [sum(client in clients for clients in stage) for stage in trace]
        assert state["calls"] == [call for s in (0, 1) for call in (f"begin {s}", *[f"fit {s}"] * fits[s], f"end {s}")]
        sent = result.traffic.query("carrier == 'teacher' and client == @client")
        assert sent["stage"].tolist() == [s for s in (0, 1) if fits[s]]
    assert "noise" in set(result.traffic["phase"])


def test_a_full_disk_loses_nothing_not_even_an_optimizers_state(run, monkeypatch):
    whole, write = run("whole", method=TALKATIVE), files.write_bytes

    def full(path, content, *options):
        if path.name == "checkpoint.safetensors" and rounds_done(path.parents[1]) == 2:
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        write(path, content, *options)

    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"round 3: the disk is full.*checkpoint"):
        patch.setattr(files, "write_bytes", full)
        run(method=TALKATIVE)
    assert outcome(run(method=TALKATIVE).folder) == outcome(whole.folder)


def test_too_little_disk_is_refused_before_round_1(run, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    with pytest.raises(InputError, match="Free some space"):
        run()


def test_divergence_names_round_client_and_tensor_and_keeps_the_checkpoint(tmp_path):
    for method in ("fedavg", "local"):
        keys = QUICK | {"train.lr": "1e6", "method.name": method}
        error = hero("run", *pairs(keys), "--out", tmp_path / method, status=1).stderr
        assert "Traceback" not in error
        done = rounds_done(tmp_path / method)
        assert f"round {done + 1}: client " in error
        assert "diverged: the tensor extractor.1.weight" in error
    assert np.isfinite(read_checkpoint(tmp_path / "fedavg")["strategy"]["weights"]["head.weight"]).all()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"(?s)round 2: client 1 failed: ZeroDivisionError.*probes\.py"),
        ("shape", r"client 1 sent a reply that was refused: in the carrier weights, head\.bias is float32\[3\]"),
        ("nothing", "client 1 sent a reply that was refused: the message has no carrier weights"),
    ],
)
def test_a_faulty_client_is_named(run, fault, message):
    with pytest.raises(RunError, match=message):
        run(method={"name": FAULTY, "faults": {1: fault}})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"model.name": ["mlp", "cnn"]},
            r"fedavg needs .*mlp on clients 0, 2; cnn on clients 1, 3.*would work: .*fedproto",
        ),
        (
            {"method.name": "lg_fedavg", "model.name": ["resnet4", "mobilenet-v2-htc2"]},
            r"same head.*resnet4 on clients 0, 2.*fd",
        ),
        ({"model.name": "harcnn2-s1"}, "does not take image data"),
        ({"train.pretrain_epochs": 1}, "no private models"),
        ({"method": {"name": "flower", "options": {"server_momentun": 1}}}, "Did you mean server_momentum"),
        ({"engine.name": "ray", "engine.gpus_per_client": 64}, "No worker fits"),
        ({"engine.name": "ray", "engine.threads": 4096}, "fits no worker"),
    ],
)
def test_the_impossible_is_refused_before_a_folder_is_made(run, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        run(**keys)
    assert not (tmp_path / "run").exists()


def test_two_runs_cannot_share_a_folder_and_other_files_are_safe(run, tmp_path):
    with locked(tmp_path / "run"):
        assert "Another run is using" in hero("run", *pairs(QUICK), "--out", tmp_path / "run", status=2).stderr
    (tmp_path / "run" / "config.yaml").write_text("mine")
    with pytest.raises(InputError, match="already holds other files"):
        run()
    assert (tmp_path / "run" / "config.yaml").read_text() == "mine"


@pytest.mark.parametrize("lost", ["state/*/client-1", "state/checkpoint.safetensors", "state/sites.safetensors"])
def test_missing_state_is_an_error_and_never_a_fresh_start(run, tmp_path, monkeypatch, lost):
    write = files.write_bytes

    def interrupted(path, content, *options):
        write(path, content, *options)
        if path.name == "checkpoint.safetensors" and rounds_done(tmp_path / "run") == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "write_bytes", interrupted)
        run(method="local")
    next((tmp_path / "run").glob(lost)).rename(tmp_path / "elsewhere")
    with pytest.raises(RunError, match="is missing"):
        run(method="local")


def test_state_on_disk_does_not_grow_with_rounds(run, tmp_path, monkeypatch):
    write, counts = files.write_bytes, []

    def counting(path, content, *options):
        write(path, content, *options)
        counts.append(len(list((tmp_path / "run" / "state").glob("*/client-*/*.safetensors"))))

    monkeypatch.setattr(files, "write_bytes", counting)
    run(method="local", stream={"rounds": 12, "participation": 0.5, "train_per_class": 10})
    assert max(counts) <= 2 * 4 + 1
    assert counts[-1] == 4
    assert len(list((tmp_path / "run" / "state").glob("*.safetensors"))) == 2  # the checkpoint and the sites


def test_pretrained_models_are_scored_on_everyones_tests_before_and_after(run):
    result = run(method="fml", stream={"tasks": 1, "alpha": 0.1}, train__pretrain_epochs=5, eval__global_test=True)
    pooled = result.scores.query("split == 'global'")
    assert sorted(set(pooled["round"])) == [0, 2]
    assert set(pooled["samples"]) == {445}
    assert result.accuracy_before > 70 > result.global_accuracy_before > 10


PLAIN_PYTORCH = """
import json, sys, numpy as np, torch
scores = []
for folder in sys.argv[2:]:
    for entry in json.load(open(f"{folder}/manifest.json"))["clients"]:
        x, y = (torch.from_numpy(np.load(sys.argv[1])[f"{name}{entry['client']}"]) for name in "xy")
        model = torch.export.load(f"{folder}/{entry['program']}").module()
        scores.append(100 * int((model(x).argmax(1) == y).sum()) / len(y))
assert "hero_flwr" not in sys.modules
print(json.dumps(scores))
"""


def test_exported_models_give_the_logged_scores_in_plain_pytorch(run, tmp_path):
    logged, names = [], {"fedavg": f"{FIXTURES}/parts.py:with_batch_norm", "fedproto": ["mlp", "cnn"]}
    for method, models in names.items():
        result = run(method, method=method, model={"name": models}, stream__rho=1)
        hero_flwr.export(result.folder, tmp_path / f"{method}-models")
        logged += result.scores.query("round == 4 and task == 1")["score"].tolist()
    stream = streams.load(result.folder / "stream")
    data = hero_flwr.datasets.load(stream.dataset)
    tests = {f"{name}{k}": getattr(data, name)[stream.shards["test"].of(k, 1)] for name in "xy" for k in range(4)}
    np.savez(tmp_path / "tests.npz", **tests)
    command = [sys.executable, "-c", PLAIN_PYTORCH, tmp_path / "tests.npz", *(tmp_path / f"{m}-models" for m in names)]
    assert json.loads(subprocess.check_output(command)) == pytest.approx(logged, abs=1e-9)
    assert [len(list((tmp_path / f"{method}-models").glob("*.pt2"))) for method in names] == [1, 4]


def test_plain_methods_behave_as_the_protocol_predicts(fashion, tmp_path):
    """Synchronised FedAvg keeps only the last task; with mixed orders it forgets less, and Local-Only does not."""
    base = {
        "dataset": {"name": "fashion-mnist", "path": fashion},
        "stream": {
            "tasks": 5,
            "clients": 20,
            "participation": 0.25,
            "rounds": 10,
            "alpha": 100,
            "train_per_class": 2000,
        },
        "train": {"epochs": 2, "batch_size": 32, "lr": 0.05},
        "engine": "inprocess",
    }
    easy = hero_flwr.run(base, out=tmp_path / "easy")
    mixed = hero_flwr.run(base, out=tmp_path / "mixed", stream__rho=1)
    alone = hero_flwr.run(base, out=tmp_path / "alone", stream__rho=1, method="local")
    assert (easy.afa, alone.afa) == pytest.approx((20, 20), abs=3)
    assert min(easy.af, alone.af) > 60
    assert mixed.afa > 45
    assert mixed.af < 42
