"""The random draws of differential privacy, from ChaCha20's key stream."""

import hashlib
import hmac

import numpy as np
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from torch import Tensor


class Draws:
    """Every draw follows from `key` and from the number of draws before it.

    If the key `is_secret`, draws also follow from all that was given to `absorb`. Two computations that differ in any
    bit then get independent noise, so subtracting their results cannot cancel it.
    """

    def __init__(self, key: bytes, is_secret: bool) -> None:
        self._key, self._is_secret = key, is_secret

    def absorb(self, values: Tensor) -> None:
        if self._is_secret:
            content = values.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
            self._key = self._derived(b"absorb" + hashlib.sha256(content.data).digest())

    @property
    def mark(self) -> str:
        """Equal for two generators only if they have drawn the same. It reveals no draw."""
        return self._derived(b"mark").hex()[:32]

    def uniform(self, count: int) -> Tensor:
        """In float64, strictly between 0 and 1, and symmetric about ½."""
        return torch.from_numpy(((self._words(count) >> np.uint64(12)) + 0.5) * 2.0**-52)

    def seed(self) -> int:
        return int(self._words(1)[0]) >> 1

    def noised(self, values: Tensor, deviation: float) -> Tensor:
        """In float64. The caller's rounding to a narrower type drops the last bits, which a sampler's gaps mark."""
        self.absorb(values)
        noise = torch.special.ndtri(self.uniform(values.numel())).view(values.shape)
        return values.double() + deviation * noise.to(values.device)

    def _words(self, count: int) -> np.ndarray:
        stream, self._key = self._derived(b"stream"), self._derived(b"next")
        content = Cipher(algorithms.ChaCha20(stream, bytes(16)), None).encryptor().update(bytes(8 * count))
        return np.frombuffer(content, "<u8")

    def _derived(self, purpose: bytes) -> bytes:
        return hmac.digest(self._key, purpose, "sha256")
