"""A node's session with a SuperLink, over the Fleet API that Flower's SuperNode uses."""

import ssl
import threading
import time
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx
from cryptography.hazmat.primitives.serialization import load_ssh_private_key
from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common import constant
from flwr.common.serde import message_to_proto
from flwr.proto import fleet_pb2
from flwr.proto.fab_pb2 import GetFabRequest
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import PushObjectRequest
from flwr.proto.node_pb2 import Node
from flwr.proto.run_pb2 import GetRunRequest
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree, no_object_id_recompute
from flwr.supercore.primitives.asymmetric import bytes_to_public_key, public_key_to_bytes, verify_signature
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from hero_flwr.flower_internals import objects

SILENT_SECONDS = 20
"""A connection that moves nothing for this long is given up. Each further attempt waits twice as long."""
BEAT_SECONDS = 15


def is_signed(headers: Mapping[str, str]) -> bool:
    """Whether a request was signed just now, with the key that it presents."""
    try:
        key, signature = (b64decode(headers[n]) for n in (FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER))
        signed = headers[constant.TIMESTAMP_HEADER]
        age, skew = (datetime.now(UTC) - datetime.fromisoformat(signed)).total_seconds(), constant.SYSTEM_TIME_TOLERANCE
        is_recent = -skew < age < constant.TIMESTAMP_TOLERANCE + skew
        return is_recent and verify_signature(bytes_to_public_key(key), signed.encode("ascii"), signature)
    except (KeyError, ValueError, TypeError):
        return False


class RunOver(Exception):
    """The run of a message has ended."""


class _Client(FleetHttpClient):
    """Repeats a request whose connection is cut or stalls, for `patience` seconds. The gateway makes that safe."""

    patience = 0.0

    def _unary_unary(self, *, timeout: float | None = None, **call: Any) -> Any:
        deadline, pause, silence = None, 0.05, timeout or SILENT_SECONDS
        while True:
            try:
                return super()._unary_unary(timeout=silence, **call)
            except httpx.HTTPError as error:
                status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 503
                if status == 403:
                    raise RunOver from None
                deadline = deadline or time.monotonic() + self.patience
                if status < 502 or time.monotonic() >= deadline:
                    raise
                silence *= 1 + isinstance(error, httpx.TimeoutException)
            time.sleep(pause)
            pause = min(2 * pause, 1)


class Session:
    """Its methods raise httpx.HTTPError once the SuperLink is out of reach, or no longer knows the node."""

    def __init__(self, address: str, authority: Path, private_key: bytes, patience: float) -> None:
        key: Any = load_ssh_private_key(private_key, None)
        self._public_key, self._closed = public_key_to_bytes(key.public_key()), threading.Event()
        trust, signer = ssl.create_default_context(cafile=authority), NodeAuthHttpInterceptor(key, key.public_key())
        self._client = _Client(f"https://{address}", interceptors=[signer], verify=trust)
        self._client.close()
        self._client._client = httpx.Client(verify=trust, limits=httpx.Limits(keepalive_expiry=4 * BEAT_SECONDS))
        self._client._client.headers.clear()  # they would be a sixth of a small message's bytes
        self._client.patience = patience
        self._node = Node()

    def open(self, replaces: int | None = None) -> int:
        """Returns the node's id. `replaces` is the id of an earlier session that is known to be dead."""
        if replaces:
            self._deactivate(replaces)
        interval = constant.HEARTBEAT_DEFAULT_INTERVAL
        request = fleet_pb2.ActivateNodeRequest(public_key=self._public_key, heartbeat_interval=interval)
        self._node = Node(node_id=self._client.ActivateNode(request).node_id)
        threading.Thread(target=self._beat, daemon=True).start()
        return int(self._node.node_id)

    def close(self) -> None:
        self._closed.set()
        self._client.patience = 0
        if self._node.node_id:
            self._deactivate(self._node.node_id)
        self._client.close()

    def _deactivate(self, node: int) -> None:
        with suppress(httpx.HTTPError, RunOver):
            self._client.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=node))

    def _beat(self) -> None:
        request = SendNodeHeartbeatRequest(node=self._node, heartbeat_interval=constant.HEARTBEAT_DEFAULT_INTERVAL)
        while not self._closed.wait(BEAT_SECONDS):
            with suppress(httpx.HTTPError, RunOver, RuntimeError):  # the next request for a message meets it too
                self._client.SendNodeHeartbeat(request)

    def receive(self) -> Message | None:
        found = self._client.PullMessages(fleet_pb2.PullMessagesRequest(node=self._node))
        if not found.messages_list:
            return None
        announced, tree = found.messages_list[0], found.message_object_trees[0]
        message = objects.fetch(announced, tree, self._node, self._client, self._closed)
        return None if message.has_error() else message

    def app_of(self, run: int) -> bytes:
        """The run's Flower app bundle, which is a zip file."""
        name = self._client.GetRun(GetRunRequest(node=self._node, run_id=run)).run.fab_hash
        return bytes(self._client.GetFab(GetFabRequest(node=self._node, hash_str=name, run_id=run)).fab.content)

    def send(self, reply: Message) -> None:
        with no_object_id_recompute():
            vars(reply.metadata)["_message_id"] = reply.object_id
            tree, parts = get_object_tree(reply), get_all_nested_objects(reply)
            announced = message_to_proto(remove_content_from_message(reply))
            request = fleet_pb2.PushMessagesRequest(
                node=self._node, messages_list=[announced], message_object_trees=[tree]
            )
            wanted, run = self._client.PushMessages(request), reply.metadata.run_id
            for name in (name for name in parts if name in wanted.objects_to_push):
                part = PushObjectRequest(node=self._node, run_id=run, session_id=wanted.session_id, object_id=name)
                part.object_content = parts[name].deflate()
                self._client.PushObject(part)
