"""Cora in Planetoid's files. They are pickles, so they are opened here, where they cannot run code."""

from typing import Any

import numpy as np

from hero_flwr.config import Settings
from hero_flwr.datasets.base import Dataset, Download, Reader, Source
from hero_flwr.datasets.io.archives import find, read_bytes
from hero_flwr.datasets.io.pickles import unpickle
from hero_flwr.datasets.splits import hold_out, share_setting, train_first
from hero_flwr.errors import InputError

_MAX_BYTES = 64 << 20
_CHECKSUMS = {
    "allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
    "ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
    "tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
    "ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
    "graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
    "test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
}


class CoraOptions(Settings):
    test_share: float = share_setting()


class _Sparse:
    """Receives the fields of a pickled CSR matrix."""


_STAND_INS = {
    ("scipy.sparse.csr", "csr_matrix"): _Sparse,
    ("scipy.sparse._csr", "csr_matrix"): _Sparse,
    ("collections", "defaultdict"): lambda *_: {},
    ("__builtin__", "list"): "list",
    ("builtins", "list"): "list",
}


def read(source: Source) -> Dataset:
    """Planetoid's own split has 140 training nodes, too few to deal out, so every class is cut anew."""
    paths = {part: find(source.path, f"ind.cora.{part}", source.scratch) for part in _CHECKSUMS}
    content = {part: read_bytes(path, _MAX_BYTES) for part, path in paths.items()}
    index = content.pop("test.index")
    parts = {part: unpickle(raw, paths[part], _STAND_INS) for part, raw in content.items()}
    try:
        rows = np.argsort(np.r_[np.arange(len(parts["ally"])), list(map(int, index.split()))])
        x = np.concatenate([_dense(parts["allx"]), _dense(parts["tx"])])
        one_hot = np.concatenate([parts["ally"], parts["ty"]])
        pairs = np.array([(a, b) for a, near in parts["graph"].items() for b in near if a != b], np.int64)
        if not len(x) == len(one_hot) == len(rows):
            raise ValueError("they differ in their number of nodes")
        y, notes = one_hot[rows].argmax(axis=1), list[str]()
        order, train = train_first(hold_out(source.options.test_share, notes, y))
        edges = np.unique(np.sort(np.argsort(order)[pairs], axis=1), axis=0)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"The files in {source.path} are not Planetoid's Cora ({error}). Copy them again.") from None
    names = [str(label) for label in range(one_hot.shape[1])]
    notes = [f"Planetoid's split is set aside, and {len(y) - train:,} of {len(y):,} nodes are held out for testing."]
    return Dataset(x[rows][order], y[order], train, names, "node", notes=notes, graph={"edges": edges})


def _dense(matrix: Any) -> np.ndarray:
    rows, columns = matrix._shape
    if rows * columns > _MAX_BYTES:
        raise ValueError(f"a matrix has {rows:,} × {columns:,} features")
    dense = np.zeros((rows, columns), np.float32)
    dense[np.repeat(np.arange(rows), np.diff(matrix.indptr)), matrix.indices] = matrix.data
    return dense


READERS = [
    Reader(
        "cora",
        read,
        "Cora: 2,708 papers of 7 topics in one citation graph",
        "node",
        "a folder with Planetoid's files ind.cora.*",
        [
            Download(f"https://github.com/kimiyoung/planetoid/raw/master/data/ind.cora.{part}", f"sha256:{checksum}")
            for part, checksum in _CHECKSUMS.items()
        ],
        CoraOptions,
        tier="portability",
    )
]
