"""A text model of Hugging Face, also inside peft's wrapper. It is given token ids alone, and expects more."""

import inspect
import warnings
from functools import partial
from typing import Any

from torch import Tensor, nn

from hero_flwr.datasets import Inputs
from hero_flwr.errors import HeroWarning

_SPARE_ROWS = 512
"""Some models round the size of their embedding up from that of their tokenizer."""


def prepare_for_text(module: nn.Module, name: str, inputs: Inputs) -> None:
    """Mask the padding, and warn if pretrained embeddings may get the ids of another vocabulary."""
    base: Any = getattr(module, "get_base_model", lambda: module)()
    if not type(base).__module__.startswith("transformers.") or not hasattr(base, "config"):
        return
    if "attention_mask" in inspect.signature(base.forward).parameters:
        module.register_forward_pre_hook(partial(_mask, getattr(base.config, "pad_token_id", None)), with_kwargs=True)
    size = getattr(base.config, "vocab_size", inputs.vocabulary)
    spare = _SPARE_ROWS if inputs.tokenizer else 0
    if base.config.name_or_path and not 0 <= size - inputs.vocabulary <= spare:
        warnings.warn(
            f"The model {name} was pretrained with {size} token ids, and the data has {inputs.vocabulary}, so its "
            "embeddings may get the ids of other words. Set dataset.tokenizer to its checkpoint. Or encode the texts "
            f"with that, pass the ids as arrays, and set dataset.modality=text and dataset.vocabulary={size}.",
            HeroWarning,
            stacklevel=1,
        )


def before_padding(ids: Tensor) -> Tensor:
    """False for the zeros at the end of each row."""
    return (ids != 0).flip(1).cumsum(1).flip(1) > 0


def _mask(
    padding: int | None, _: nn.Module, arguments: tuple[Tensor, ...], keywords: dict[str, Any]
) -> tuple[tuple[Tensor, ...], dict[str, Any]]:
    """Padding is the zeros at the end, and the model's own id for it. Elsewhere 0 may be a token, as in RoBERTa."""
    ids = arguments[0]
    attended = before_padding(ids)
    if padding is not None:
        attended = attended & (ids != padding)
    return arguments, {"attention_mask": attended.long()} | keywords
