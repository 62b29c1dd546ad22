import numpy as np
import pytest
from conditions import ONE_OF_EACH_KIND, run_with_cuts
from release import cases
from support import QUICK, outcome

import hero_flwr
from hero_flwr import InputError
from hero_flwr.carriers import Codec
from hero_flwr.engine.server.journal import read_checkpoint

pytestmark = pytest.mark.usefixtures("no_pages")
STATIC = {"stream.scenario": "static", "stream.tasks": 1, "stream.rounds": 4}
LOGS = ("scores", "traffic", "diagnostics", "costs")


def trained_bytes(result, direction):
    return result.table("traffic").query("phase == 'train' and direction == @direction")["payload_bytes"].sum()


def weights(result):
    return np.concatenate([a.ravel() for a in read_checkpoint(result.folder)["strategy"]["weights"].arrays.values()])


def test_the_meter_counts_encoded_bytes_and_training_goes_on(run):
    plain = run("plain", **STATIC)
    for name, up, down, distance in [("fp16", 2, 2, 0.001), ("int8", 3.9, 3.9, 0.02), ("topk", 7, 2.5, 0.5)]:
        coded = run(name, codec__up=name, codec__down=name, **STATIC)
        assert trained_bytes(plain, "up") / trained_bytes(coded, "up") >= up
        assert trained_bytes(plain, "down") / trained_bytes(coded, "down") >= down * 0.99
        assert 0 < np.linalg.norm(weights(coded) - weights(plain)) < distance * np.linalg.norm(weights(plain))
        assert coded.summary["accuracy"] > 40


def test_a_lossy_download_never_wears_down_the_servers_model(run):
    still = STATIC | {"train.lr": 0}
    assert np.allclose(weights(run("coded", codec__down="int8", **still)), weights(run("plain", **still)), atol=1e-7)


def test_topk_of_everything_is_no_compression(run):
    keys = STATIC | {"stream.participation": 0.5}
    coded = run("coded", codec__up="topk", codec__down="topk", codec__topk=1, **keys)
    assert np.allclose(weights(coded), weights(run("plain", **keys)), atol=1e-5)


def test_a_codec_that_is_off_leaves_the_run_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert hero_flwr.run(QUICK, codec__up="none", network__profile=None).folder == hero_flwr.run(QUICK).folder


class Signs(Codec):
    needs_update = True

    def encode(self, values, rng):
        return {"signs": np.packbits(values > 0), "size": np.abs(values).mean()}

    def decode(self, parts, shape):
        signs = np.unpackbits(parts["signs"], count=int(np.prod(shape))).reshape(shape)
        return (2.0 * signs - 1) * parts["size"]


class Flattening(Signs):
    def decode(self, parts, shape):
        return super().decode(parts, shape).ravel()


def test_an_own_codec(run):
    coded = run("coded", codec__up=Signs(), **STATIC)
    assert trained_bytes(coded, "down") / trained_bytes(coded, "up") > 30 and coded.summary["accuracy"] > 40


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"codec.up": "int4"}, "choose from none, fp16"),
        ({"codec.up": "math:sqrt"}, "is no codec"),
        ({"codec.down": Flattening()}, "fails on a trial array: .* shape"),
        ({"codec.up": "int8", "mods": ["flwr.clientapp.mod:message_size_mod"]}, "Unset mods"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(run, tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        run(**keys)
    assert not (tmp_path / "run").exists()


def test_flowers_own_contract_refuses_a_condition():
    with pytest.raises(InputError, match="plain weights"):
        hero_flwr.flower.client(QUICK | {"codec.up": "int8"}, client=0).get_parameters({})


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("fedavg", "topk"),
        *(pytest.param(name, "int8", marks=pytest.mark.exhaustive) for name in ONE_OF_EACH_KIND),
        *(pytest.param(name, "topk", marks=pytest.mark.exhaustive) for name in ("fedproto", "fml")),
    ],
)
def test_a_run_under_a_codec_resumes_to_the_same_bits(name, codec, tmp_path, monkeypatch):
    keys = cases.settings(name) | {"codec.up": codec, "codec.down": codec, "stream.tasks": 2}
    whole, cut = hero_flwr.run(keys, out=tmp_path / "whole"), run_with_cuts(keys, tmp_path / "cut", monkeypatch)
    assert outcome(cut.folder, LOGS) == outcome(whole.folder, LOGS)
    assert (cut.table("events")["event"] == "resumed").sum() == 4


@pytest.mark.parametrize("name", cases.METHODS)
@pytest.mark.parametrize(
    "codec",
    [
        pytest.param("int8", marks=pytest.mark.exhaustive),
        *(pytest.param(codec, marks=pytest.mark.before_release) for codec in ("fp16", "topk")),
    ],
)
def test_every_method_runs_under_a_codec(name, codec, tmp_path):
    keys = cases.settings(name) | {"codec.up": codec, "codec.down": codec, "stream.tasks": 2}
    result = hero_flwr.run(keys, out=tmp_path / "run")
    assert result.summary["missing_scores"] == 0 and result.summary["conditions"]
