"""The random orthogonal matrices with which FedCBDR's clients mask their features X as P·X·Q.

P mixes the rows and Q the columns, and neither changes the singular values. The algebra is torch's, because NumPy's
threads, and so its last bits, differ between engines.
"""

import numpy as np
import torch
from torch import Tensor

BLOCK = 1024


def random_orthogonal(size: int, rng: np.random.Generator) -> Tensor:
    """Drawn uniformly, in float64."""
    q, r = torch.linalg.qr(torch.from_numpy(rng.standard_normal((size, size))))
    return q * r.diagonal().sign()


class RowMixer:
    """An orthogonal P [n, n]. Above `BLOCK` rows it mixes within random groups, so that its cost is linear in n."""

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        groups = torch.from_numpy(rng.permutation(rows)).tensor_split(max(1, -(-rows // BLOCK)))
        self._groups = [(group, int(rng.integers(2**63))) for group in groups]

    def mix(self, matrix: Tensor) -> Tensor:
        return self._apply(matrix.double(), transposed=False)

    def unmix(self, matrix: Tensor) -> Tensor:
        return self._apply(matrix.double(), transposed=True)

    def _apply(self, matrix: Tensor, transposed: bool) -> Tensor:
        result = torch.empty_like(matrix)
        for group, seed in self._groups:
            block = random_orthogonal(len(group), np.random.default_rng(seed))
            result[group] = (block.T if transposed else block) @ matrix[group]
        return result
