"""Pretrained models by name: what they compute, what trains and travels, and what is refused."""

import copy
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pretrained_support import MEAN, STD, WORDS, image_model, text_model, timm_model
from safetensors.torch import load_file, save_file
from support import QUICK

import hero_flwr
from hero_flwr import InputError, datasets, files, lookup
from hero_flwr.config import DatasetSettings, ModelSettings
from hero_flwr.config.pretrained_names import PretrainedName
from hero_flwr.datasets import Dataset, Inputs
from hero_flwr.datasets.io import hub, pretrained_tokenizers
from hero_flwr.engine.client import site
from hero_flwr.errors import HeroWarning
from hero_flwr.models import assign, backbones, build, building, checkpoints
from hero_flwr.models.pretrained import ImageBackbone
from hero_flwr.training.data import Normalize

COLOUR = Inputs("image", (3, 16, 16), 4)
PIXELS = torch.rand(4, 3, 16, 16, generator=torch.Generator().manual_seed(0))
NORMALISED = (PIXELS - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1)
SMALL = QUICK | {"stream.clients": 2, "stream.rounds": 1, "stream.train_per_class": 8}
TEXTS = ["good films !", "the awful plot , the poor film", "好"]
MODES = ["frozen", "lora", "full"]


def as_a_new_process():
    for cached in (checkpoints.files_of, checkpoints.load_checkpoint, checkpoints.image_format):
        cached.cache_clear()
    for cached in (backbones.load_backbone, building._maker, pretrained_tokenizers._load):
        cached.cache_clear()
    site._model_facts.clear()


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("hero_flwr.reports.page.render", lambda *_: "")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "checkpoint"


@pytest.fixture
def reviews(tmp_path):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS[3 * (i % 2) :][:3], rng.integers(4, 9))) for i in range(60)]
    pd.DataFrame({"text": texts, "mood": ["glad", "sad"] * 30}).to_csv(tmp_path / "reviews.csv", index=False)
    data = {"name": "table", "path": str(tmp_path / "reviews.csv"), "label": "mood", "text_column": "text"}
    return QUICK | {f"dataset.{key}": value for key, value in data.items()} | {"stream.clients": 2, "stream.tasks": 1}


def model_of(folder, inputs=COLOUR, **settings):
    return build(assign(ModelSettings(name=str(folder), **settings), 1).of(0), inputs, 0)


def encoded(folder, texts=TEXTS):
    tokenizer, x = pretrained_tokenizers.load_tokenizer(str(folder)), np.zeros((len(texts), 12), np.int32)
    tokenizer.fill(x, texts)
    inputs = Inputs("text", (12,), 2, len(tokenizer.vocabulary), tokenizer=tokenizer.vocabulary_digest)
    return torch.from_numpy(x).long(), inputs


def image_case(folder, case):
    """Writes the checkpoint, and returns what its own library makes of `PIXELS`."""
    library, family = case.split()
    if library == "timm":
        network = timm_model(folder, family)
        return network.forward_head(network.forward_features(NORMALISED), pre_logits=True)
    network = image_model(folder, family)
    output = getattr(network, "vision_model", network)(NORMALISED)
    return output.last_hidden_state[:, 0] if family == "vit" else output.pooler_output.flatten(1)


def require_only_its_share_trains(model, x, mode):
    before = copy.deepcopy(model)
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], 0.1)
    for _ in range(2):
        model.train()(x).square().mean().backward()
        optimizer.step()
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    assert all(parameter.grad is not None for parameter in trained.values())
    assert torch.equal(model.eval().features(x), before.eval().features(x)) == (mode == "frozen")
    assert mode == "full" or set(model.state_dict()) == set(trained)
    assert mode == "full" or all(name.startswith("head.") or "lora_" in name for name in trained)
    before.load_state_dict(model.state_dict())
    assert torch.equal(before(x), model(x))


@pytest.mark.parametrize(
    "case",
    ["timm resnet", "timm efficientnet", "timm vit", *(f"hf {family}" for family in ("vit", "resnet", "swin", "clip"))],
)
def test_an_image_model_starts_as_its_checkpoint_and_its_state_is_all_that_changes(folder, case):
    expected = image_case(folder, case)
    assert (expected[0] - expected[1]).abs().max() > 1e-3
    for mode in MODES:
        model = model_of(folder, finetune=mode)
        assert torch.allclose(model.eval().features(2 * PIXELS - 1), expected, atol=1e-4)
        require_only_its_share_trains(model, 2 * PIXELS - 1, mode)


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2", "t5"])
def test_a_text_model_gives_the_mean_state_of_its_own_tokens_without_padding(folder, family):
    network, tokenizer = text_model(folder, family)
    network = network.encoder if family == "t5" else network
    states = [network(input_ids=torch.tensor([tokenizer.encode(text)])).last_hidden_state for text in TEXTS]
    expected, (x, inputs) = torch.cat([state.mean(1) for state in states]), encoded(folder)
    for mode in MODES:
        model = model_of(folder, inputs, finetune=mode)
        assert torch.allclose(model.eval().features(x), expected, atol=1e-4)
        require_only_its_share_trains(model, x, mode)


@pytest.mark.parametrize("case", ["timm resnet", "hf vit"])
def test_it_sees_the_same_pixels_whatever_the_datasets_normalisation_and_channels(folder, case):
    image_case(folder, case)
    grey, found = (255 * PIXELS[:, :1, :8, :8]).byte(), []
    for x, mean, std in [(grey, [0.5], [0.5]), (grey, [0], [1]), (grey.repeat(1, 3, 1, 1), STD, MEAN)]:
        data = Dataset(x.numpy(), np.arange(4), 4, list("abcd"), "image", mean, std)
        found.append(model_of(folder, data.inputs).eval().features(Normalize(data)(x)))
    assert torch.allclose(found[0], found[1], atol=1e-4) and torch.allclose(found[0], found[2], atol=1e-4)
    floats = Dataset(PIXELS.numpy(), np.arange(4), 4, list("abcd"), "image", [0.4], [0.3])
    with pytest.warns(HeroWarning, match="unknown range"):
        model_of(folder, floats.inputs)


@pytest.mark.parametrize("case", ["timm vit", "timm resnet", "hf vit"])
def test_images_have_the_checkpoints_size_unless_another_is_set(folder, case):
    image_case(folder, case)
    sizes = [(folder, {}, 16), (folder, {"image_size": 8}, 8), (f"{folder}@12", {"image_size": 8}, 12)]
    for name, settings, side in sizes:
        model = model_of(name, finetune="lora", **settings)
        assert model.extractor.prepare(PIXELS).shape == (4, 3, side, side) and model(PIXELS).shape == (4, 4)


def test_loras_rank_scale_and_layers_can_be_set(folder):
    timm_model(folder, "vit")
    assert [name for name in model_of(folder, finetune="lora").state_dict() if "lora_A" in name] == [
        "extractor.network.blocks.0.attn.qkv.lora_A.default.weight"
    ]
    model = model_of(folder, finetune="lora", lora_rank=2, lora_alpha=6, lora_targets="mlp.fc1")
    layer = model.extractor.network.blocks[0].mlp.fc1
    assert (layer.r["default"], layer.scaling["default"], len(model.state_dict())) == (2, 3, 4)
    with pytest.raises(InputError, match=r"names query.*Choose from: fc1, fc2, proj, qkv"):
        model_of(folder, finetune="lora", lora_targets=["qkv", "query"])


@pytest.mark.parametrize("kind", ["image", "text"])
def test_a_lora_runs_traffic_equals_its_trainable_parameters(folder, tmp_path, reviews, kind):
    """The ResNet has BatchNorm, whose statistics must not travel."""
    (timm_model if kind == "image" else text_model)(folder)
    keys = (SMALL if kind == "image" else reviews) | {"model.name": str(folder), "model.finetune": "lora"}
    result = hero_flwr.run(keys, out=tmp_path / "run")
    trainable = sum(p.numel() for p in result.model(0).parameters() if p.requires_grad)
    if kind == "text":
        assert trainable == 2 * 2 * (2 * 8 * 16) + 2 * 17  # two blocks, query and value, A and B; the head
    traffic = pd.read_csv(tmp_path / "run" / "traffic.csv").query("phase != 'describe'")
    messages = traffic.groupby(["round", "phase", "client", "direction"], as_index=False)["payload_bytes"].sum()
    is_score = (messages["phase"] == "eval") & (messages["direction"] == "up")
    assert (
        set(messages["payload_bytes"][~is_score]) == {4 * trainable} and not messages["payload_bytes"][is_score].any()
    )
    assert (messages["phase"] == "train").sum() == 2 * 2 * 2


def test_a_frozen_models_features_are_computed_once_and_its_files_read_once(folder, tmp_path, monkeypatch):
    timm_model(folder)
    keys, seen, forward = SMALL | {"model.name": str(folder)}, [], ImageBackbone.forward
    first = hero_flwr.run(keys, out=tmp_path / "first")
    monkeypatch.setattr(ImageBackbone, "forward", lambda self, x: seen.append(len(x)) or forward(self, x))
    (folder / "model.safetensors").unlink()
    assert hero_flwr.run(keys, out=tmp_path / "second").afa == first.afa
    assert not seen


@pytest.mark.parametrize("mode", MODES)
def test_other_weights_are_refused_and_the_same_ones_resume_to_the_same_bits(folder, tmp_path, mode):
    timm_model(folder)
    keys = SMALL | {"model.name": str(folder), "model.finetune": mode, "stream.tasks": 1, "stream.scenario": "static"}
    hero_flwr.run(keys, out=tmp_path / "run")
    assert list(files.read(tmp_path / "run" / "run.json")["backbones"]) == [str(folder)]
    assert files.read(tmp_path / "run" / "method.yaml")["assumptions"]["pretrained"]
    timm_model(folder, seed=1)
    as_a_new_process()
    with pytest.raises(InputError, match="has other weights"):
        hero_flwr.run(keys | {"stream.rounds": 2}, out=tmp_path / "run")
    with pytest.raises(InputError, match="is not the run's"):
        hero_flwr.export(tmp_path / "run", out=tmp_path / "models")
    timm_model(folder)
    as_a_new_process()
    runs = (hero_flwr.run(keys | {"stream.rounds": 2}, out=tmp_path / name) for name in ("run", "whole"))
    resumed, whole = (run.model(0).state_dict() for run in runs)
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)


@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", ["frozen", "lora"])
def test_an_export_predicts_new_texts_without_the_checkpoint(folder, tmp_path, reviews, mode):
    text_model(folder, "roberta")
    result = hero_flwr.run(reviews | {"model.name": str(folder), "model.finetune": mode}, out=tmp_path / "run")
    x = torch.nn.functional.pad(encoded(folder)[0], (0, 20))
    expected = result.model(0)(x).softmax(1).detach()
    hero_flwr.export(tmp_path / "run", out=tmp_path / "models")
    shutil.rmtree(folder)
    as_a_new_process()
    found = hero_flwr.predict(tmp_path / "models", pd.DataFrame({"text": TEXTS}))
    assert np.allclose(found[["p_glad", "p_sad"]], expected, atol=1e-5)
    (tmp_path / "models" / "tokenizer.json").write_text("{")
    with pytest.raises(InputError, match=r"tokenizer\.json.*export the run again"):
        hero_flwr.predict(tmp_path / "models", pd.DataFrame({"text": TEXTS}))


def test_pretrained_models_mix_with_others(folder, tmp_path, reviews):
    text_model(folder)
    keys = reviews | {"method.name": "fedproto", "model.finetune": "lora", "stream.rounds": 1}
    hero_flwr.run(keys | {"model.name": ["fasttext", str(folder)]}, out=tmp_path / "run")
    assert files.read(tmp_path / "run" / "config.yaml")["dataset"]["tokenizer"] == str(folder)
    text_model(tmp_path / "other", words=WORDS[::-1])
    with pytest.raises(InputError, match="must share theirs"):
        hero_flwr.run(keys | {"model.name": [str(folder), str(tmp_path / "other")]}, out=tmp_path / "two")


def test_only_a_frozen_vit_serves_the_methods_that_act_inside_one(folder, tmp_path):
    image_model(folder, "vit")
    keys = SMALL | {"model.name": str(folder), "method.name": "pilora"}
    assert hero_flwr.run(keys, out=tmp_path / "run").afa > 0
    with pytest.raises(InputError, match="needs a frozen pretrained ViT"):
        hero_flwr.run(keys | {"model.finetune": "lora"}, out=tmp_path / "lora")


def test_built_in_text_sets_are_encoded_from_their_text_and_again_when_the_tokenizer_changes(folder, tmp_path):
    (news := tmp_path / "news").mkdir()
    (titles := tmp_path / "titles").mkdir()
    (titles / "class.txt").write_text("a\n")
    for split in ("train", "test"):
        (news / f"{split}.csv").write_text('"1","good films","好 !"\n', encoding="utf-8")
        (titles / f"{split}.txt").write_text("good films 好 !\t0\n", encoding="utf-8")
    for words in (WORDS, WORDS[::-1]):
        as_a_new_process()
        ids = text_model(folder, words=words)[1].encode("good films 好 !")
        for name, path in (("ag-news", news), ("thucnews", titles)):
            data = datasets.load(DatasetSettings(name=name, path=str(path), tokenizer=str(folder)))
            assert data.x[0].tolist() == ids + [0] * (32 - len(ids))
    cut = datasets.load(DatasetSettings(name="ag-news", path=str(news), tokenizer=str(folder), length=4))
    assert cut.x[0].tolist() == [*ids[:3], ids[-1]] and "2 texts are cut to 4 tokens" in cut.notes[-1]


def test_the_wrong_kind_of_data_is_refused(folder, tmp_path, reviews):
    text_model(folder)
    timm_model(tmp_path / "resnet")
    for name, inputs, message in [
        (folder, COLOUR, "bert model, which does not take image data"),
        (folder, Inputs("table", (4,), 2), "does not take table data"),
        (folder, Inputs("text", (8,), 2, 80), "needs the ids of its own tokenizer"),
        (folder, Inputs("text", (40,), 2, 16), r"takes 32 tokens.*Lower dataset\.length"),
        (tmp_path / "resnet", Inputs("text", (8,), 2, 80), "takes images, and this is text"),
        (tmp_path / "resnet", Inputs("image", (5, 8, 8), 2), "of 3 channels, and these have 5"),
    ]:
        with pytest.raises(InputError, match=message):
            model_of(name, inputs)
    with pytest.raises(InputError, match="It has none, and this is text data"):
        hero_flwr.run(reviews | {"model.name": str(tmp_path / "resnet")}, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"finetune": "lora"}, "this run has none"),
        ({"name": "frozen-dinov2-small", "finetune": "full"}, "this run has none"),
        ({"name": "a/b", "lora_rank": 2}, "no effect without model.finetune=lora"),
        ({"name": "bert-base-uncased"}, "A pretrained model is OWNER/NAME"),
        ({"name": "models/tiny.py"}, "names a file, but nothing in it"),
        ({"name": "./folder#v1"}, "has no revisions"),
    ],
)
def test_settings_that_cannot_take_effect_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        assign(ModelSettings(**settings), 1)


@given(st.text("ab./-_@#:1", max_size=12))
def test_a_name_is_never_both_code_and_a_checkpoint_and_reads_back_as_itself(name):
    try:
        found = PretrainedName.read(name)
    except InputError:
        return
    if found:
        assert not lookup.is_reference(name)
        assert found.source.startswith("/") or found.source.count("/") == 1
        assert found.source.startswith("/") or PretrainedName.read(str(found)) == found


def edited(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def without_a_tensor(folder):
    state = load_file(folder / "model.safetensors")
    del state[next(name for name in state if state[name].ndim == 4)]
    save_file(state, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("write", "damage", "message"),
    [
        (timm_model, lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "no other format is read"),
        (timm_model, lambda f: (f / "model.safetensors").write_bytes(b"cut"), "download it again"),
        (timm_model, lambda f: (f / "config.json").unlink(), "no config.json"),
        (timm_model, lambda f: (f / "config.json").write_text("{"), "download it again"),
        (timm_model, lambda f: edited(f, architecture="unheard_of"), "has no architecture unheard_of"),
        (timm_model, lambda f: edited(f, model_args={"checkpoint_path": "a.pth"}), "could name other weights"),
        (timm_model, without_a_tensor, "Missing key"),
        (timm_model, shutil.rmtree, "no such folder"),
        (image_model, without_a_tensor, "Its weights lack"),
        (image_model, lambda f: edited(f, model_type="own", auto_map={"AutoModel": "own.Model"}), "never run"),
        (image_model, lambda f: (f / "adapter_config.json").write_text("{}"), "one plain model"),
    ],
)
def test_a_checkpoint_that_is_damaged_or_needs_code_is_refused(folder, write, damage, message):
    write(folder)
    damage(folder)
    with pytest.raises(InputError, match=message):
        model_of(folder)


@pytest.mark.parametrize("package", ["timm", "peft"])
def test_a_missing_extra_is_named(folder, monkeypatch, package):
    timm_model(folder)
    monkeypatch.setattr(hub, "find_spec", lambda name: name != package)
    with pytest.raises(InputError, match=rf"needs {package}: pip install 'hero_flwr\[pretrained\]'"):
        model_of(folder, finetune="lora")


def test_the_hub_is_asked_once_for_the_named_model_and_never_for_pickles_or_code(folder, monkeypatch):
    from huggingface_hub.utils import filter_repo_objects

    timm_model(folder)
    asked = []

    def download(name, revision, allow_patterns, **_):
        asked.append((name, revision))
        assert not list(filter_repo_objects(["pytorch_model.bin", "model.py"], allow_patterns=allow_patterns))
        if name != "some/model":
            raise ConnectionError("no route")
        return folder

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.delenv("HERO_OFFLINE")
    for mode in MODES:
        assert model_of("some/model#v2", finetune=mode).extractor.checkpoint == "some/model#checkpoint"
    assert asked == [("some/model", "v2")]
    with pytest.raises(InputError, match=r"no route.*Check the name"):
        model_of("some/other")


def test_loras_settings_are_dropped_where_another_mode_is_chosen():
    """As in a sweep over `model.finetune`."""
    chosen = assign(ModelSettings(name="a/b", finetune="full", lora_rank=2), 1).settings
    assert chosen.model_dump() == ModelSettings(name="a/b", finetune="full").model_dump()


def test_the_summary_and_a_saved_stream_follow_the_models_tokenizer(folder, tmp_path, reviews):
    text_model(folder)
    options = {key.removeprefix("dataset."): value for key, value in reviews.items() if key.startswith("dataset.")}
    assert hero_flwr.data(**options, model={"name": str(folder)})["vocabulary"] == 4 + len(WORDS)
    hero_flwr.stream(reviews, out=tmp_path / "words")
    with pytest.raises(InputError, match="made without a pretrained tokenizer"):
        hero_flwr.run({"model.name": str(folder)}, stream=tmp_path / "words", out=tmp_path / "run")


@pytest.mark.before_release
def test_ray_gives_the_same_bits(folder, tmp_path, reviews):
    text_model(folder)
    keys = reviews | {"model.name": str(folder), "model.finetune": "lora"}
    runs = (hero_flwr.run(keys | {"engine.name": name}, out=tmp_path / name) for name in ("inprocess", "ray"))
    one, other = (run.model(0).state_dict() for run in runs)
    assert all(torch.equal(one[name], other[name]) for name in one)
