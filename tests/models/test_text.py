import math

import pytest
import torch
from torch import nn
from torch.nn.functional import pad

from hero_flwr.datasets import Inputs
from hero_flwr.errors import InputError
from hero_flwr.models import ModelSpec, architectures, build

INPUTS = Inputs("text", (8,), 4, 20)
FAMILIES = ["fasttext", "logreg", "lstm", "gru", "bilstm", "transformer2-h8"]
TEXTS = [[3], [5, 9, 2], [4, 0, 0, 7], [1, 2, 3, 4, 5, 6, 7, 8]]
PADDED = torch.stack([pad(torch.tensor(text), (0, 8 - len(text))) for text in TEXTS])


def model_of(name):
    return build(ModelSpec(name), INPUTS, seed=0).eval()


@pytest.mark.parametrize("gradients", [True, False])  # torch attends with another kernel without them
@pytest.mark.parametrize("name", FAMILIES)
def test_padding_does_not_change_the_output(name, gradients):
    model = model_of(name)
    with torch.set_grad_enabled(gradients):
        unpadded = torch.cat([model(torch.tensor([text])) for text in TEXTS])
        torch.testing.assert_close(model(PADDED), unpadded)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_zero_inside_a_text_does_not_end_it(name):
    first, second = model_of(name)(torch.tensor([[4, 0, 0, 7, 0], [4, 0, 0, 8, 0]]))
    assert not torch.allclose(first, second)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_row_of_padding_has_finite_outputs_and_gradients(name):
    model = model_of(name).train()
    empty = torch.zeros(1, 8, dtype=torch.long)
    logits = torch.cat([model(empty), model(torch.cat([empty, PADDED]))])
    logits.sum().backward()
    assert logits.isfinite().all()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("name", FAMILIES)
def test_features_are_not_log_probabilities_and_only_parameters_are_state(name):
    model = model_of(name)
    assert model.features(PADDED).mean().abs() < 0.5
    assert set(model.state_dict()) == set(dict(model.named_parameters()))


def test_logistic_regression_takes_the_mean_over_the_true_tokens():
    extractor = model_of("logreg").extractor
    torch.testing.assert_close(extractor(PADDED)[1], extractor.embedding.weight[[5, 9, 2]].mean(0))


def test_the_bilstm_equals_torchs_bidirectional_layer_at_the_last_token():
    extractor = model_of("bilstm").extractor
    layer = nn.LSTM(512, 512, batch_first=True, bidirectional=True)
    reverse = {f"{name}_reverse": value for name, value in extractor.reverse.state_dict().items()}
    layer.load_state_dict(extractor.onward.state_dict() | reverse)
    states, _ = layer(extractor.embedding(torch.tensor([TEXTS[1]])))
    torch.testing.assert_close(extractor(PADDED)[1], extractor.projection(states[0, -1]))


def test_transformer_positions_are_sinusoids():
    angle = 3 / 10_000 ** (2 / 512)
    expected = [math.sin(3), math.cos(3), math.sin(angle), math.cos(angle)]
    assert model_of("transformer1-h1").extractor.positions[3, :4].tolist() == pytest.approx(expected, abs=1e-6)


def test_a_transformers_name_gives_its_layers_and_heads():
    names = [name for name in architectures() if name.startswith("transformer")]
    with torch.device("meta"):
        stacks = [architectures()[name].extractor(INPUTS).encoder.layers for name in names]
    assert len(names) == 12
    assert [f"transformer{len(stack)}-h{stack[0].self_attn.num_heads}" for stack in stacks] == names


def test_text_without_a_vocabulary_is_refused():
    with pytest.raises(InputError, match="a vocabulary of 0"):
        build(ModelSpec("lstm"), Inputs("text", (8,), 4), seed=0)
