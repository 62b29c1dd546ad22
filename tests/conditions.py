"""What the tests of conditions share."""

import contextlib
import itertools

import hero_flwr
from hero_flwr.engine.server import rounds

ONE_OF_EACH_KIND = ["fedavg", "fedproto", "fd", "fml", "fedkd", "fedweit", "tagfed"]
"""Weights, prototypes, logits, an auxiliary model, factors, sparse rows and samples."""


class Cut(BaseException):
    pass


def run_with_cuts(keys, folder, monkeypatch):
    """Each round is played, lost before its checkpoint, and played again by a resumed run."""
    commit, calls = rounds.Messenger.commit, itertools.count(1)

    def cutting(self, state):
        if next(calls) % 2 == 0:
            raise Cut
        commit(self, state)

    with monkeypatch.context() as patch:
        patch.setattr(rounds.Messenger, "commit", cutting)
        while True:
            with contextlib.suppress(Cut):
                return hero_flwr.run(keys, out=folder)
