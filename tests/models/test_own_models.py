"""A user's own architecture and initial weights."""

import os
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from hero_flwr.config import ModelSettings
from hero_flwr.datasets import Inputs
from hero_flwr.errors import InputError
from hero_flwr.models import ModelSpec, assign, build

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_model.py"
INPUTS = Inputs("table", (6,), 3)
SAVERS = {"weights.safetensors": save_file, "weights.pt": torch.save}


def own(factory, seed=0, weights=None):
    """Client 1's model, where client 0 has a built-in one."""
    settings = ModelSettings(clients={1: f"{EXAMPLE}:{factory}"}, weights={1: str(weights)} if weights else {})
    return build(assign(settings, clients=2).of(1), INPUTS, seed)


def from_source(folder, source):
    (folder / "mine.py").write_text(f"from torch import nn\n{source}\n")
    return build(ModelSpec(f"{folder / 'mine.py'}:made"), INPUTS, seed=0)


def same_weights(one, other):
    return all(torch.equal(a, b) for a, b in zip(one.parameters(), other.parameters(), strict=True))


def test_a_plain_extractor_gets_the_pooling_and_a_linear_head():
    model, x = own("extractor"), torch.randn(2, 6)
    assert [part(x).shape[1] for part in (model.extractor, model.features, model)] == [64, 512, 3]
    assert isinstance(model.head, torch.nn.Linear)


def test_a_module_with_an_extractor_and_a_head_keeps_them_and_its_width():
    model, x = own("Classifier"), torch.randn(2, 6)
    assert (model.width, len(model.head)) == (64, 3)
    assert torch.equal(model(x), model.head(model.extractor(x)))


def test_an_architecture_object_brings_its_head(tmp_path):
    model = from_source(
        tmp_path,
        "from hero_flwr.models import Architecture\n"
        "from hero_flwr.models.heads import vit_head\n"
        "made = Architecture('mine', lambda inputs: nn.Flatten(), modalities=['table'], head=vit_head)",
    )
    assert model.head[0].weight.shape == (768, 6)


def test_the_seed_alone_decides_the_initial_weights():
    state = torch.get_rng_state()
    assert same_weights(own("extractor", seed=1), own("extractor", seed=1))
    assert not same_weights(own("extractor", seed=1), own("extractor", seed=2))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("made = 3", "Name a function or class"),
        ("def made(inputs): pass", "returned a NoneType"),
        ("def made(inputs): return nn.Linear(7, 2)", r"cannot take samples of shape \(6,\)"),
        (
            "def made(inputs): return nn.ModuleDict({'extractor': nn.Flatten(), 'head': nn.Linear(6, 5)})",
            "It needs 3 outputs",
        ),
    ],
)
def test_a_model_that_cannot_work_is_refused(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        from_source(tmp_path, source)


@pytest.mark.parametrize("filename", SAVERS)
@pytest.mark.parametrize("factory", ["extractor", "Classifier"])
def test_weights_of_a_whole_model(tmp_path, factory, filename):
    trained = own(factory, seed=1)
    SAVERS[filename](trained.state_dict(), tmp_path / filename)
    assert same_weights(own(factory, weights=tmp_path / filename), trained)
    assert not same_weights(own(factory), trained)


@pytest.mark.parametrize("filename", SAVERS)
def test_weights_of_an_extractor_leave_the_head_as_seeded(tmp_path, filename):
    trained = own("extractor", seed=1).extractor
    SAVERS[filename](trained.state_dict(), tmp_path / filename)
    model = own("extractor", weights=tmp_path / filename)
    assert same_weights(model.extractor, trained)
    assert same_weights(model.head, own("extractor").head)


def test_a_checkpoint_of_a_data_parallel_model_is_unwrapped(tmp_path):
    trained = own("Classifier", seed=1)
    torch.save({"epoch": 3, "state_dict": trained.state_dict(prefix="module.")}, tmp_path / "last.ckpt")
    assert same_weights(own("Classifier", weights=tmp_path / "last.ckpt"), trained)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("head.bias"), "do not fit the model: head.bias"),
        (lambda state: state.update(more=torch.ones(1)), "do not fit the model: more"),
        (lambda state: state.update({"head.bias": torch.ones(9)}), "do not fit the model: head.bias"),
        (lambda state: state["head.bias"].fill_(torch.nan), "NaN or infinity in head.bias"),
        (lambda state: state.update({"head.bias": [0, 0, 0]}), "does not hold plain weights"),
        (lambda state: state.update({0: torch.ones(1)}), "does not hold plain weights"),
    ],
)
def test_wrong_weights_are_refused(tmp_path, change, message):
    state = own("extractor").state_dict()
    change(state)
    torch.save(state, tmp_path / "weights.pt")
    with pytest.raises(InputError, match=message):
        own("extractor", weights=tmp_path / "weights.pt")


@pytest.mark.parametrize("filename", SAVERS)
def test_a_missing_or_damaged_file_is_refused(tmp_path, filename):
    file = tmp_path / filename
    with pytest.raises(InputError, match="There is no file"):
        own("extractor", weights=file)
    SAVERS[filename](own("extractor").state_dict(), file)
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match="does not hold plain weights"):
        own("extractor", weights=file)


def test_code_in_a_weights_file_does_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"head.bias": MakesFolder()}, tmp_path / "weights.pt")
    with pytest.raises(InputError, match="does not hold plain weights"):
        own("extractor", weights=tmp_path / "weights.pt")
    assert not (tmp_path / "ran").exists()
