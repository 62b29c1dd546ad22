"""Embeds the class names for LANDER's anchors, with a text encoder in the transformers format.

No code that comes with a model is run.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hero_flwr.errors import InputError, listing
from hero_flwr.models.hub import model_folder, quiet_transformers

_FILES = ("*.json", "*.txt", "*.model", "model.safetensors", "model-?????-of-?????.safetensors")
_LOCALLY = {"local_files_only": True, "trust_remote_code": False}


def encode(texts: Sequence[str], name: str, revision: str | None) -> np.ndarray:
    """A row for each text, not scaled to unit length. `name` is a folder or a name on the Hugging Face hub."""
    if not find_spec("transformers"):
        raise InputError("A text encoder needs transformers: pip install 'hero_flwr[pretrained]'. Or name a file.")
    folder = model_folder(name, revision, _FILES)
    if not any(folder.glob("*.safetensors")):  # older repositories; torch reads only tensors from this file
        folder = model_folder(name, revision, [*_FILES, "pytorch_model.bin"])
    if not (folder / "config.json").is_file():
        raise InputError("It has no config.json. Name the folder that `save_pretrained` wrote.")
    try:
        with quiet_transformers(), torch.no_grad():
            tokenizer, model = _load(folder)
            rows = [_embed(model, tokenizer(text, truncation=True, return_tensors="pt")) for text in texts]
    except InputError:
        raise
    except Exception as error:  # transformers passes on the errors of several libraries
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise InputError(
            f"It does not work as a text encoder ({type(error).__name__}: {cause}). "
            "Name a model that is saved with its tokenizer and needs no code of its own."
        ) from None
    return torch.cat(rows).numpy()


def _load(folder: Path) -> tuple[Any, Any]:
    from transformers import AutoConfig, AutoModel, AutoTokenizer, CLIPTextModelWithProjection

    architectures = AutoConfig.from_pretrained(folder, **_LOCALLY).architectures or ()
    kind = CLIPTextModelWithProjection if "CLIPTextModelWithProjection" in architectures else AutoModel
    model, report = kind.from_pretrained(folder, weights_only=True, output_loading_info=True, **_LOCALLY)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"Its weights lack {listing(missing, 3)}. Copy or download the model again.")
    return AutoTokenizer.from_pretrained(folder, **_LOCALLY), model.float().eval()


def _embed(model: Any, tokens: Any) -> Tensor:
    """CLIP's projected embedding, or for other models the mean of the last hidden states."""
    inputs = {key: tokens[key] for key in ("input_ids", "attention_mask") if key in tokens}
    if hasattr(model, "get_text_features"):
        found = model.get_text_features(**inputs)
        return found if isinstance(found, Tensor) else found.pooler_output
    found = (model.get_encoder() if model.config.is_encoder_decoder else model)(**inputs)
    return found.text_embeds if "text_embeds" in found else found.last_hidden_state.mean(1)
