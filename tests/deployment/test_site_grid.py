"""An upload that never ends holds up neither the other sites' replies nor the fault policy's clock."""

from types import SimpleNamespace

import pytest
from flwr.app import Message

from hero_flwr import RunError
from hero_flwr.carriers import records
from hero_flwr.config.sections import FaultSettings
from hero_flwr.deployment import envelope, site_grid
from hero_flwr.engine.server.delivery import Delivery
from hero_flwr.engine.server.link import Link, Runtime
from hero_flwr.flower_internals import FIRST_NODE, DirectGrid


class Nodes(DirectGrid):
    def get_nodes(self):
        return [SimpleNamespace(node_id=node, last_activated_at="", public_key=b"") for node in self.get_node_ids()]


def deliver(monkeypatch, **faults):
    def announced(grid, names):
        for name in names:

            def fetch(abandoned, request=grid._queue[name]):
                if request.metadata.dst_node_id == FIRST_NODE:
                    abandoned.wait(60)
                return Message(envelope.seal(records.pack({}, {})), reply_to=request)

            yield name, fetch

    monkeypatch.setattr(site_grid, "announced_replies", announced)
    grid = site_grid.SiteGrid(Nodes(range(2)), lambda: None, lambda *_: None)
    link = Link(grid, 2, FaultSettings(timeout=0.3, **faults), Runtime(["a", "b"]), lambda *_: None)
    link.nodes = {client: FIRST_NODE + client for client in range(2)}
    contents = dict.fromkeys(range(2), records.pack({}, {}))
    return Delivery(link, contents, "train", lambda _: None, lambda client, _: client).run()


def test_a_timeout_cuts_it_under_stop(monkeypatch):
    with pytest.raises(RunError, match=r"site a\) did not reply within faults.timeout"):
        deliver(monkeypatch, policy="stop")


def test_a_quorum_goes_on_without_it(monkeypatch):
    assert deliver(monkeypatch, policy="quorum") == {1: 1}
