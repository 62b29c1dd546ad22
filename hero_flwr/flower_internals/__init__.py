"""The only package that uses names which Flower has deprecated or keeps internal.

Another release of Flower may change them without notice, so importing this under one fails with the version to use.
"""

import hashlib
import logging
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

import httpx
from flwr.app import Array, ArrayRecord, Context, Message, Metadata, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from hero_flwr.errors import InputError

FLOWER_RELEASE = "1.42"
if not metadata.version("flwr").startswith(f"{FLOWER_RELEASE}."):
    raise InputError(
        f"hero_flwr works with Flower {FLOWER_RELEASE}, and {metadata.version('flwr')} is installed. "
        f"Install it with: pip install 'flwr[simulation]=={FLOWER_RELEASE}.*'"
    )

from flwr.app.message.message import make_message  # noqa: E402
from flwr.common.constant import FLWR_PRIVATE_MAX_ARRAY_CHUNK_SIZE  # noqa: E402
from flwr.supercore.task_identity import TaskIdentity  # noqa: E402

SERVER_NODE = 1
FIRST_NODE = 2
"""Node ids of clients on a `DirectGrid` are this plus the client's number."""


def ensure_identity() -> None:
    """Outside a Flower run, `Message(...)` raises until the process has an identity."""
    for name in ("run_id", "node_id", "task_id"):
        try:
            getattr(TaskIdentity, name)
        except RuntimeError:
            setattr(TaskIdentity, name, SERVER_NODE)


class DirectGrid(Grid):
    """A Grid that calls `handle` in this thread when a reply is pulled, one message at a time."""

    def __init__(self, clients: Iterable[int], handle: Callable[[Message], Message] | None = None) -> None:
        ensure_identity()
        self._nodes = [FIRST_NODE + client for client in clients]
        self._handle = handle
        self._queue: dict[str, Message] = {}
        self._sent = 0
        self.contexts: dict[int, Context] = {}

    def context_of(self, message: Message) -> Context:
        """The context of the node that the message is for. It lasts as long as the grid."""
        node = message.metadata.dst_node_id
        return self.contexts.setdefault(node, Context(0, node, {"partition-id": node - FIRST_NODE}, RecordDict(), {}))

    def get_node_ids(self) -> list[int]:
        return list(self._nodes)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = []
        for message in messages:
            self._sent += 1
            ids.append(str(self._sent))
            vars(message.metadata)["_message_id"] = ids[-1]
            self._queue[ids[-1]] = message
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        waiting = next((name for name in message_ids if name in self._queue), None)
        return [self._handle(self._queue.pop(waiting))] if waiting and self._handle else []

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        return [reply for name in self.push_messages(messages) for reply in self.pull_messages([name])]

    def set_run(self, run: Any) -> NoReturn:
        raise NotImplementedError("A DirectGrid belongs to no Flower run.")

    @property
    def run(self) -> NoReturn:
        raise NotImplementedError("A DirectGrid belongs to no Flower run.")

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)


@contextmanager
def quiet() -> Iterator[None]:
    """Mute Flower's log. The engine reports the same failures itself, with the client's number."""
    logger = logging.getLogger("flwr")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def simulate(server: ServerApp, client: ClientApp, clients: int, cpus: float, gpus: float) -> None:
    """Run Flower's simulation on the Ray that this process is connected to, and disconnect."""
    from flwr.simulation import run_simulation

    with quiet():
        run_simulation(
            server, client, clients, backend_config={"client_resources": {"num_cpus": cpus, "num_gpus": gpus}}
        )


def build_fab(contents: Mapping[str, bytes]) -> bytes:
    from flwr.cli.build import build_fab_from_files

    return build_fab_from_files(contents)[0]


class Control:
    """A SuperLink's Control API on loopback. Unlike the `flwr` command, it needs no files in the user's home."""

    def __init__(self, port: int, authority: Path) -> None:
        from flwr.proto import control_pb2
        from flwr.supercore.control import ControlHttpClient

        self._requests = control_pb2
        trust = ssl.create_default_context(cafile=authority)
        self._client = ControlHttpClient(f"https://127.0.0.1:{port}", verify=trust)
        self._client._client.close()  # it would send even loopback requests through an https_proxy
        self._client._client = httpx.Client(verify=trust, timeout=30, trust_env=False)

    def __enter__(self) -> "Control":
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def register(self, public_key: bytes) -> None:
        self._client.RegisterNode(self._requests.RegisterNodeRequest(public_key=public_key))

    def start(self, fab: bytes, run_config: dict[str, Any]) -> int:
        from flwr.common.serde import user_config_to_proto
        from flwr.proto.fab_pb2 import Fab

        app = Fab(hash_str=hashlib.sha256(fab).hexdigest(), content=fab)
        request = self._requests.StartRunRequest(fab=app, override_config=user_config_to_proto(run_config))
        return self._client.StartRun(request).run_id

    def is_active(self, run: int) -> bool:
        runs = self._client.ListRuns(self._requests.ListRunsRequest()).run_dict
        return run in runs and runs[run].status.status != "finished"

    def stop(self, run: int) -> None:
        self._client.StopRun(self._requests.StopRunRequest(run_id=run))


def serialized_sizes(content: RecordDict, message_type: str) -> tuple[dict[str, int], int]:
    """The bytes of the objects that Flower makes of each array, and of the rest of the message.

    Sizes depend only on names and lengths, so Flower's serializer runs once per shape, and no weights are
    hashed. Two equal arrays count twice, though Flower sends them once. Ids count at their full length,
    so every engine gives the same figure.
    """
    arrays = content.array_records["arrays"]
    sizes = {
        name: _array_size(array.dtype, tuple(array.shape), array.stype, len(array.data))
        for name, array in arrays.items()
    }
    shell = RecordDict({**content, "arrays": ArrayRecord()})
    large = 2**63
    envelope = Metadata(large, "", large, large, "", "", 1.0, 1.0, message_type, large)
    objects = [make_message(envelope, shell), shell, *(r for r in shell.values() if r is not shell["arrays"])]
    return sizes, sum(len(item.deflate()) for item in objects) + _index_size(tuple(arrays))


@lru_cache(maxsize=4096)
def _array_size(dtype: str, shape: tuple[int, ...], stype: str, length: int) -> int:
    data = bytearray(length)
    for number, start in enumerate(range(0, length, FLWR_PRIVATE_MAX_ARRAY_CHUNK_SIZE)):
        data[start] = number % 256  # distinct chunks, as real ones are
    array = Array(dtype, shape, stype, bytes(data))
    return len(array.deflate()) + sum(len(chunk.deflate()) for _, chunk in array.slice_array())


@lru_cache(maxsize=256)
def _index_size(names: Sequence[str]) -> int:
    return len(ArrayRecord({name: Array("uint8", (), "", name.encode()) for name in names}).deflate())
