"""Flower's client mods, around the messages of a method's own exchanges."""

import copy
from collections.abc import Callable, Sequence
from functools import partial

from flwr.app import ArrayRecord, Context, Message, RecordDict

from hero_flwr import lookup
from hero_flwr.carriers import records
from hero_flwr.errors import InputError, RunError

Handler = Callable[[Message, Context], Message]


def chained(mods: Sequence[str], handler: Handler) -> Handler:
    """As in Flower, the first mod is the outermost."""
    for name in reversed(mods):
        handler = partial(_call, mod_for(name), handler)
    return handler


def mod_for(name: str) -> Callable[..., Message]:
    mod = lookup.load(name) if lookup.is_reference(name) else None
    if not callable(mod) or isinstance(mod, type):
        raise InputError(f"mods holds {name}, which is no client mod. Name a function or an instance, as file.py:mod.")
    return mod


def _call(mod: Callable[..., Message], handler: Handler, message: Message, context: Context) -> Message:
    return mod(message, context, handler)


def through(
    mods: Sequence[str], answer: Callable[[RecordDict], RecordDict], message: Message, context: Context
) -> RecordDict:
    """The mods get a copy of the request, since the server may meter the original after they have changed it.

    They see bfloat16 arrays as float32.
    """
    sent = ArrayRecord()

    def handle(inner: Message, _: Context) -> Message:
        content = answer(inner.content)
        sent.update(content.array_records["arrays"])
        content["arrays"] = records.widened(content.array_records["arrays"])
        return Message(content, reply_to=inner)

    arrays = records.widened(message.content.array_records["arrays"])
    content = RecordDict({"arrays": arrays, "config": message.content["config"]})
    request = copy.copy(message)
    request.content = content
    reply = chained(mods, handle)(request, context)
    if not isinstance(reply, Message) or reply.has_error():
        cause = reply.error.reason if isinstance(reply, Message) else f"it returned a {type(reply).__name__}"
        raise RunError(f"a mod stopped the reply: {cause}")
    if "arrays" in reply.content.array_records:
        reply.content["arrays"] = records.narrowed(reply.content.array_records["arrays"], sent)
    return RecordDict({name: reply.content[name] for name in ("arrays", "config") if name in reply.content})
