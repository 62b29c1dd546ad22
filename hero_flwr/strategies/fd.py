"""The server of Federated Distillation (Jeong et al., 2018) keeps a table with a row of logits for each class.

A class's row is the plain mean over the clients that sent it, in the last round in which any did. With
`method.leave_one_out`, each client is sent the mean over the other clients only.

The client's half is in `clients/fd.py`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from hero_flwr.carriers import Carriers, Logits, Reply
from hero_flwr.methods.fd import FDSettings
from hero_flwr.strategies.families.averaging import PlainMean


class FD(PlainMean[FDSettings]):
    def setup(self) -> None:
        self.table = Logits.empty(self.inputs.classes)
        self.uploads: dict[int, Logits] = {}  # the rows behind the table, kept only for leave-one-out

    def configure(self, client: int) -> Carriers:
        if not self.settings.leave_one_out:
            return {"logits": self.table}
        others = [rows for sender, rows in sorted(self.uploads.items()) if sender != client]
        return {"logits": Logits.mean([Logits.empty(self.inputs.classes), *others])}

    def expected(self, exchange: str) -> Carriers:
        return {"logits": self.table}

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {"logits": self._weighting}

    def needs_each_reply(self) -> str:
        reason = "it sends each client the mean of the others' logits. Set method.leave_one_out=false"
        return reason if self.settings.leave_one_out else ""

    def aggregate(self, replies: Sequence[Reply]) -> None:
        fresh = Logits.mean([reply["logits"] for reply in replies], self._row_shares(replies, "logits"))
        self.table = self.table.updated(fresh)
        if self.settings.leave_one_out:
            self.uploads = {
                sender: rows.select(~np.isin(rows.classes, fresh.classes)) for sender, rows in self.uploads.items()
            }
            for reply in replies:
                self.uploads[reply.client] = self.uploads.get(reply.client, reply["logits"]).updated(reply["logits"])
