"""A pretrained model's tokenizer. It is kept as the text of a tokenizer.json, which holds no code."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from hero_flwr import files
from hero_flwr.config.pretrained_names import PretrainedName
from hero_flwr.datasets.io.hub import explained, model_folder, quiet_transformers, require_installed
from hero_flwr.errors import InputError

_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "spiece.model", "spm.model", "*.bpe.model")
_FILES = ("config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt")
_BATCH = 4_096


@dataclass(frozen=True)
class PretrainedTokenizer:
    definition: str
    limit: int = 1 << 30
    """The most tokens that its model takes."""

    @cached_property
    def vocabulary(self) -> list[str]:
        """The tokens by their id. NumPy, through which the cache writes them, would drop a final NUL."""
        tokens = {number: token.rstrip("\0") for token, number in self._opened().get_vocab().items()}
        return [tokens.get(number, "") for number in range(max(tokens) + 1)]

    @cached_property
    def vocabulary_digest(self) -> str:
        return files.digest(self.vocabulary)

    def fill(self, x: np.ndarray, texts: Sequence[str]) -> int:
        """Write each text's ids, with the special tokens, to a row of zeros. Returns how many texts were cut."""
        tokenizer, cut = self._opened(), 0
        tokenizer.no_padding()
        tokenizer.enable_truncation(x.shape[1])
        for start in range(0, len(texts), _BATCH):
            batch = [text.encode(errors="replace").decode() for text in texts[start : start + _BATCH]]
            for row, encoded in zip(x[start:], tokenizer.encode_batch(batch), strict=False):
                row[: len(encoded.ids)] = encoded.ids
                cut += bool(encoded.overflowing)
        return cut

    def _opened(self) -> Any:
        require_installed("tokenizers")
        from tokenizers import Tokenizer

        return Tokenizer.from_str(self.definition)


def load_tokenizer(name: str) -> PretrainedTokenizer:
    if (found := PretrainedName.read(name)) is None:
        raise InputError(f"dataset.tokenizer={name} names no checkpoint. Write OWNER/NAME, or a folder as ./FOLDER.")
    return _load(found)


@lru_cache(maxsize=4)
def _load(name: PretrainedName) -> PretrainedTokenizer:
    with explained(f"the tokenizer of {name.source}"):
        require_installed("transformers")
        folder = model_folder(name.source, name.revision, (*_FILES, *_VOCABULARIES))
        if not any(path for pattern in _VOCABULARIES for path in folder.glob(pattern)):
            raise InputError(
                "It has none, and this is text data. Name a text model, or save its tokenizer to the same folder."
            )
        from transformers import AutoTokenizer

        with quiet_transformers():
            loaded = AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        if not hasattr(loaded, "backend_tokenizer"):
            raise InputError("It cannot be written as a tokenizer.json. Name a model that has a fast tokenizer.")
        return PretrainedTokenizer(loaded.backend_tokenizer.to_str(), int(min(loaded.model_max_length, 1 << 30)))
