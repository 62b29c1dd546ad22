"""A message is confirmed, and so deleted from the SuperLink, only once its sender has pushed all of it."""

import threading
from types import SimpleNamespace

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.app.message.message import remove_content_from_message
from flwr.common.serde import message_to_proto
from flwr.proto.message_pb2 import PullObjectResponse
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree

from hero_flwr.flower_internals import ensure_identity, objects


def test_a_root_that_arrives_last_is_awaited():
    ensure_identity()
    message = Message(RecordDict({"config": ConfigRecord({"x": 1})}), 2, "query")
    tree, parts, calls = get_object_tree(message), get_all_nested_objects(message), []

    def pull(request):
        is_root = request.object_id == tree.object_id
        calls.extend(["root"] * is_root)
        content = b"" if is_root and len(calls) < 2 else parts[request.object_id].deflate()
        return PullObjectResponse(object_found=True, object_available=bool(content), object_content=content)

    client = SimpleNamespace(PullObject=pull, ConfirmMessageReceived=lambda _: calls.append("confirmed"))
    announced = message_to_proto(remove_content_from_message(message))
    assert objects.fetch(announced, tree, Node(node_id=2), client, threading.Event()).content == message.content
    assert calls == ["root", "root", "confirmed"]
