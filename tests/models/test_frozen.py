"""Frozen ViTs: what they compute, what they refuse, and that their weights stay out of every run's files."""

import copy
import json
import shutil

import numpy as np
import pytest
import torch
from frozen_support import IMAGES, tiny_vit, write_vit
from support import QUICK

import hero_flwr
from hero_flwr import InputError, datasets, files
from hero_flwr.config import DatasetSettings, ModelSettings
from hero_flwr.datasets import Inputs
from hero_flwr.engine.client import site
from hero_flwr.models import FrozenViT, ModelSpec, assign, backbones, build, building

GREY = Inputs("image", (1, 8, 8), 3)
X = torch.tensor(IMAGES)
SMALL = QUICK | {"stream.clients": 2, "stream.rounds": 1, "stream.train_per_class": 8}


def as_a_new_process():
    for cached in (backbones.load_backbone, building._maker):
        cached.cache_clear()
    site._model_facts.clear()


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("hero_flwr.reports.page.render", lambda *_: "")


@pytest.fixture(params=["vit", "dinov2"])
def vit(request):
    return FrozenViT(GREY, str(tiny_vit(family=request.param)))


def test_it_is_the_checkpoints_class_token_under_its_own_normalisation(tmp_path):
    from transformers import AutoModel

    folder = write_vit(tmp_path, "dinov2", preprocessing={"image_mean": [0.1, 0.2, 0.3], "image_std": [0.5, 1, 2]})
    pixels = ((X + 1) / 2 - torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1)) / torch.tensor([0.5, 1, 2]).view(3, 1, 1)
    expected = AutoModel.from_pretrained(folder)(pixels).last_hidden_state[:, 0]
    assert torch.allclose(FrozenViT(GREY, str(folder))(X), expected, atol=1e-4)


def test_changes_act_as_if_added_to_the_weights_and_leave_no_trace(vit):
    changes, plain = torch.randn(2, 2, 16, 16) / 4, vit(X)
    edited = backbones.Network.of(copy.deepcopy(vit.backbone.on(X.device).module))
    for layers, pair in zip(edited.projections, changes, strict=True):
        for layer, change in zip(layers, pair, strict=True):
            layer.weight += change
    expected = edited.module(vit.pixels(X)).last_hidden_state[:, 0]
    assert torch.allclose(vit(X, changes=changes), expected, atol=1e-4)
    with pytest.raises(RuntimeError):
        vit(X, changes=torch.ones(1, 2, 3, 3))
    assert torch.equal(vit(X), plain)


def test_gradients_reach_prompts_and_images(vit):
    prompts, x = torch.randn(8, 3, 16, requires_grad=True), X.clone().requires_grad_()
    vit(x, prompts=prompts)[:, 0].sum().backward()
    assert prompts.grad.any()
    assert x.grad.any()


@pytest.mark.parametrize(("shape", "suffix"), [((1, 5, 5), ""), ((3, 20, 45), "@12"), ((3, 8, 8), "@4")], ids=str)
@pytest.mark.parametrize(
    "changes", [{}, {"family": "dinov2"}, {"family": "dinov2_with_registers"}, {"num_channels": 1}], ids=str
)
def test_any_image_fits_and_only_the_head_is_state(shape, suffix, changes):
    model = build(ModelSpec(f"frozen-vit:{tiny_vit(**changes)}{suffix}"), Inputs("image", shape, 3), 0)
    assert model(torch.randn(2, *shape)).shape == (2, 3)
    assert model.extractor.size == int(suffix[1:] or 8)
    assert list(model.state_dict()) == ["head.weight", "head.bias"]
    assert copy.deepcopy(model).extractor.backbone is model.extractor.backbone


def test_a_copy_of_the_folder_gives_the_same_model_and_loading_draws_nothing(tmp_path):
    folders, state = [tiny_vit(), shutil.copytree(tiny_vit(), tmp_path / "copy")], torch.get_rng_state()
    first, second = (build(ModelSpec(f"frozen-vit:{folder}"), GREY, 0) for folder in folders)
    assert torch.equal(first(X), second(X))
    assert first.extractor.fingerprint == second.extractor.fingerprint
    assert torch.equal(torch.get_rng_state(), state)


def test_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vit").mkdir()
    names = ["Frozen-DINOv2-small@56", "frozen-vit:owner/name#0a1b@32", "frozen-vit:vit"]
    assert assign(ModelSettings(name=names), 3).members == [names[0].lower(), names[1], f"frozen-vit:{tmp_path}/vit"]


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("frozen-vit:{}@6", (1, 8, 8), "a multiple of its patches' 4 pixels"),
        ("frozen-vit:{}@0", (1, 8, 8), "cannot run at 0 pixels"),
        ("frozen-vit:{}#main", (1, 8, 8), "A folder has no revisions"),
        ("frozen-vit:{}/absent", (1, 8, 8), "no such folder"),
        ("frozen-vit:{}", (2, 8, 8), "1 or 3 channels"),
        ("frozen-vit:", (1, 8, 8), "names no checkpoint"),
        ("frozen-vit:nobody/nothing", (1, 8, 8), "not cached, and HERO_OFFLINE is set"),
    ],
)
def test_bad_names_and_inputs(name, shape, message):
    with pytest.raises(InputError, match=message):
        build(ModelSpec(name.format(tiny_vit())), Inputs("image", shape, 3), 0)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "no model.safetensors"),
        (lambda f: (f / "model.safetensors").write_bytes(b"torn"), "Copy or download it again"),
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: edit(f, model_type="own", auto_map={"AutoModel": "code.Own"}), "Its model_type is own"),
        (lambda f: edit(f, num_hidden_layers=3), "Its weights lack"),
    ],
)
def test_bad_folders(tmp_path, damage, message):
    damage(folder := shutil.copytree(tiny_vit(), tmp_path / "vit"))
    with pytest.raises(InputError, match=message):
        FrozenViT(GREY, str(folder))


def edit(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def test_without_transformers_it_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(backbones, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"hero_flwr\[pretrained\]"):
        FrozenViT(GREY, str(tmp_path))


def test_backbones_must_agree_where_a_model_is_shared(tmp_path):
    keys = SMALL | {"model.name": [f"frozen-vit:{tiny_vit(seed=seed)}" for seed in (0, 1)], "model.feature_dim": 16}
    with pytest.raises(InputError, match=r"The frozen backbones differ: client 0 has .*, and client 1 has"):
        hero_flwr.run(keys, out=tmp_path / "shared")
    with pytest.raises(InputError, match="fedta needs a frozen pretrained ViT"):
        hero_flwr.run(SMALL, out=tmp_path / "none", method__name="fedta")
    folder = hero_flwr.run(keys, out=tmp_path / "private", method__name="fedproto").folder
    assert len(set(files.read(folder / "run.json")["backbones"].values())) == 2


def test_a_changed_checkpoint_is_refused_on_resume_and_export(tmp_path, monkeypatch):
    folder = shutil.copytree(tiny_vit(), tmp_path / "vit")
    keys = SMALL | {"model.name": f"frozen-vit:{folder}"}
    done = hero_flwr.run(keys, out=tmp_path / "done").folder
    assert list(files.read(done / "run.json")["backbones"]) == [f"{folder}@8"]
    assert files.read(done / "method.yaml")["assumptions"]["pretrained"]
    with monkeypatch.context() as patch, pytest.raises(hero_flwr.RunError):
        patch.setattr("hero_flwr.strategies.fedavg.FedAvg.aggregate", None)
        hero_flwr.run(keys, out=tmp_path / "stopped")
    shutil.copytree(tiny_vit(seed=1), folder, dirs_exist_ok=True)
    as_a_new_process()
    with pytest.raises(InputError, match="another model than when the run began"):
        hero_flwr.run(keys, out=tmp_path / "stopped")
    with pytest.raises(InputError, match="Cannot export client 0: its frozen backbone"):
        hero_flwr.export(done, out=tmp_path / "models")


def test_more_rounds_on_a_changed_checkpoint_are_refused_and_leave_the_run_finished(tmp_path):
    folder = shutil.copytree(tiny_vit(), tmp_path / "vit")
    keys = SMALL | {"model.name": f"frozen-vit:{folder}", "stream.tasks": 1, "stream.rounds": 1}
    results = (hero_flwr.run(keys, out=tmp_path / "run").folder / "results.csv").read_text()
    shutil.copytree(tiny_vit(seed=1), folder, dirs_exist_ok=True)
    as_a_new_process()
    with pytest.raises(InputError, match="another model than when the run began"):
        hero_flwr.run(keys | {"stream.rounds": 2}, out=tmp_path / "run")
    assert (tmp_path / "run" / "results.csv").read_text() == results


@pytest.mark.parametrize("method", ["pilora", "fedta", "pfedmxf"])
def test_an_exported_program_holds_the_backbone_and_gives_the_runs_scores(method, tmp_path):
    own = {"method.frequencies": 4} if method == "pfedmxf" else {}
    keys = SMALL | own | {"model.name": f"frozen-vit:{tiny_vit()}@12", "method.name": method, "stream.clients": 1}
    result = hero_flwr.run(keys, out=tmp_path / "run")
    hero_flwr.export(result.folder, out=tmp_path / "models")
    program = torch.export.load(tmp_path / "models" / "client-0.pt2").module()
    digits = datasets.load(DatasetSettings())
    guesses = program(torch.tensor(digits.x[digits.train :])).argmax(1).numpy()
    assert 100 * np.mean(guesses == digits.y[digits.train :]) == pytest.approx(result.accuracy, abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "width"), [("frozen-dinov2-small", 384), ("frozen-vit-b16", 768)])
def test_real_checkpoints(name, width):
    try:
        model = build(ModelSpec(f"{name}@112"), GREY, 0)
    except InputError as error:
        if "not cached" not in str(error):
            raise
        pytest.skip("the checkpoint is not in the Hugging Face cache")
    backbone = model.extractor.backbone
    assert (model.width, backbone.usual_size, len(backbone.on(X.device).projections)) == (width, 224, 12)
    assert len(backbone.checkpoint.partition("#")[2]) == 40
