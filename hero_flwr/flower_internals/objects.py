"""Flower moves a message as a tree of objects, each in a request of its own. Both ends fetch one here."""

import threading
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, cast

from flwr.app import Error, Message, RecordDict
from flwr.app.message.message import make_message
from flwr.common.constant import ErrorCode
from flwr.common.serde import message_from_proto
from flwr.proto.message_pb2 import ConfirmMessageReceivedRequest
from flwr.proto.runtime_pb2 import PullAppMessagesRequest
from flwr.serverapp import Grid
from flwr.supercore.inflatable.inflatable_object import iterate_object_tree
from flwr.supercore.inflatable.inflatable_protobuf_utils import make_pull_object_fn_protobuf
from flwr.supercore.inflatable.inflatable_utils import (
    ObjectPullError,
    ObjectUnavailableError,
    inflate_object_from_contents,
)

FIRST_PAUSE, LONGEST_PAUSE = 0.02, 0.5
"""While an object is still on its way. Flower's own first pause is a second."""
Fetch = Callable[[threading.Event], Message]
"""Waits for a message's content, until the event is set."""


def fetch(announced: Any, tree: Any, node: Any, client: Any, abandoned: threading.Event) -> Message:
    """The whole message, or one with an error if its content will never come.

    The announcement holds all that the tree's root does. The root is awaited all the same, since confirming deletes the
    message, and its sender would fail if it had yet to push that object.
    """
    message = message_from_proto(announced)
    run, contents = message.metadata.run_id, dict[str, bytes]()
    pull = make_pull_object_fn_protobuf(client.PullObject, node, run)
    try:
        for record in tree.children:
            contents |= {
                part.object_id: _await(pull, part.object_id, abandoned) for part in iterate_object_tree(record)
            }
            message.content = cast(RecordDict, inflate_object_from_contents(record.object_id, contents))
        _await(pull, tree.object_id, abandoned)
    except (ObjectPullError, ValueError, KeyError, TypeError) as error:
        return make_message(message.metadata, error=Error(ErrorCode.MESSAGE_UNAVAILABLE, f"its upload failed: {error}"))
    client.ConfirmMessageReceived(
        ConfirmMessageReceivedRequest(node=node, run_id=run, message_object_id=tree.object_id)
    )
    return message


def _await(pull: Callable[[str], bytes], name: str, abandoned: threading.Event) -> bytes:
    pause = FIRST_PAUSE
    while True:
        try:
            return pull(name)
        except ObjectUnavailableError:
            if abandoned.wait(pause):
                raise ObjectPullError(name, "nobody waits for it any more") from None
            pause = min(1.5 * pause, LONGEST_PAUSE)


def announced_replies(grid: Grid, requests: Collection[str]) -> Iterator[tuple[str, Fetch]]:
    """On a ServerApp's grid: each request whose reply has begun to arrive. `pull_messages` would wait for its end."""
    client, node = cast(Any, grid)._runtime_client, cast(Any, grid).node
    found = client.PullMessages(PullAppMessagesRequest(message_ids=requests))
    for announced, tree in zip(found.messages_list, found.message_object_trees, strict=True):
        yield announced.metadata.reply_to_message_id, partial(fetch, announced, tree, node, client)
