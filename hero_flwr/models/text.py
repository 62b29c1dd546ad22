"""HtFLlib's text models. The padding at the end of a row never changes its features."""

import math
from abc import ABC, abstractmethod
from functools import partial

import torch
from torch import Tensor, nn

from hero_flwr.datasets import Inputs
from hero_flwr.errors import InputError
from hero_flwr.models.base import Architecture

WIDTH = 512


class TextExtractor(nn.Module, ABC):
    """Embeds token ids and passes them to `encode`.

    A row ends at its last id that is not 0, so a 0 inside a text is a token. A row of zeros has length 1.
    """

    def __init__(self, inputs: Inputs, padding_id: int | None = None) -> None:
        super().__init__()
        if len(inputs.shape) != 1 or inputs.vocabulary < 2:
            raise InputError(
                f"The text data has samples of shape {inputs.shape} and a vocabulary of {inputs.vocabulary}. "
                "Give one row of token ids a sample, and a vocabulary above the largest id."
            )
        self.embedding = nn.Embedding(inputs.vocabulary, WIDTH, padding_id)

    def forward(self, tokens: Tensor) -> Tensor:
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        last = (positions * (tokens != 0)).amax(1, keepdim=True)
        if not torch.compiler.is_exporting():  # skip columns that are all padding; a graph has fixed shapes
            length = int(last.max()) + 1
            tokens, positions = tokens[:, :length], positions[:length]
        return self.encode(self.embedding(tokens), positions > last)

    @abstractmethod
    def encode(self, embedded: Tensor, padding: Tensor) -> Tensor:
        """Features from `embedded` [batch, length, width]. `padding` [batch, length] is true past the end."""


class MeanEmbedding(TextExtractor):
    """With a linear head, this is logistic regression on word frequencies."""

    def encode(self, embedded: Tensor, padding: Tensor) -> Tensor:
        return embedded.masked_fill(padding[..., None], 0).sum(1) / (~padding).sum(1, keepdim=True)


class FastText(MeanEmbedding):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs, padding_id=0)
        self.hidden = nn.Linear(WIDTH, WIDTH)

    def encode(self, embedded: Tensor, padding: Tensor) -> Tensor:
        return self.hidden(super().encode(embedded, padding))


class Recurrent(TextExtractor):
    """Two layers, read at the last token."""

    def __init__(self, kind: type[nn.LSTM | nn.GRU], activation: type[nn.Module], inputs: Inputs) -> None:
        super().__init__(inputs, padding_id=0)
        self.layers = kind(WIDTH, WIDTH, num_layers=2, dropout=0.2, batch_first=True)
        self.output = nn.Sequential(activation(), nn.Dropout(0.2))

    def encode(self, embedded: Tensor, padding: Tensor) -> Tensor:
        return self.output(_at_last_token(self.layers(embedded)[0], padding))


class BiLSTM(TextExtractor):
    """One bidirectional layer, read at the last token, which is all that the reverse direction has seen."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.onward = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.reverse = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.projection = nn.Linear(2 * WIDTH, WIDTH)

    def encode(self, embedded: Tensor, padding: Tensor) -> Tensor:
        onward = _at_last_token(self.onward(embedded)[0], padding)
        reverse = self.reverse(_at_last_token(embedded, padding)[:, None])[0][:, 0]
        return self.projection(torch.cat([onward, reverse], 1))


class Transformer(TextExtractor):
    """Post-norm encoder layers that start as copies of one, read at the first token."""

    positions: Tensor

    def __init__(self, layers: int, heads: int, inputs: Inputs) -> None:
        super().__init__(inputs)
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)
        self.register_buffer("positions", _sinusoids(inputs.shape[0]), persistent=False)
        self.dropout = nn.Dropout(0.1)
        layer = nn.TransformerEncoderLayer(WIDTH, heads, dim_feedforward=2048, dropout=0.1, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)

    def encode(self, embedded: Tensor, padding: Tensor) -> Tensor:
        placed = embedded * math.sqrt(WIDTH) + self.positions[: embedded.shape[1]]
        return self.encoder(self.dropout(placed), src_key_padding_mask=padding)[:, 0]


def _at_last_token(states: Tensor, padding: Tensor) -> Tensor:
    last = (~padding).sum(1) - 1
    return states.gather(1, last[:, None, None].expand(-1, 1, states.shape[2]))[:, 0]


def _sinusoids(length: int) -> Tensor:
    """Columns 2i and 2i + 1 of row p are the sine and cosine of p / 10000^(2i / width)."""
    angles = torch.arange(length)[:, None] / 10_000 ** (torch.arange(0, WIDTH, 2) / WIDTH)
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)


_TEXT = ("text",)
_HEADS_BY_DEPTH = {1: (1, 8), 2: (2, 8), 4: (1, 2, 4, 8, 16), 8: (8,), 16: (8, 16)}

ARCHITECTURES = [
    Architecture("fasttext", FastText, "The mean token embedding and a linear layer", _TEXT),
    Architecture("logreg", MeanEmbedding, "Logistic regression on the mean token embedding", _TEXT),
    Architecture("lstm", partial(Recurrent, nn.LSTM, nn.ReLU), "Two LSTM layers", _TEXT),
    Architecture("gru", partial(Recurrent, nn.GRU, nn.Identity), "Two GRU layers", _TEXT),
    Architecture("bilstm", BiLSTM, "One bidirectional LSTM layer and a linear layer", _TEXT),
    *(
        Architecture(
            f"transformer{layers}-h{heads}",
            partial(Transformer, layers, heads),
            f"Transformer encoder of depth {layers}, {heads}-head attention",
            _TEXT,
        )
        for layers, choices in _HEADS_BY_DEPTH.items()
        for heads in choices
    ),
]
