"""Flower's client mods, around the messages of a method's own exchanges."""

import copy
from collections.abc import Callable, Sequence
from functools import partial

from flwr.app import ArrayRecord, Context, Message, RecordDict

from hero_flwr import lookup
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
    """The mods get a copy of the request, since the server may meter the original after they have changed it."""
    content = RecordDict({"arrays": ArrayRecord(dict(message.content["arrays"])), "config": message.content["config"]})
    request = copy.copy(message)
    request.content = content
    reply = chained(mods, lambda inner, _: Message(answer(inner.content), reply_to=inner))(request, context)
    if not isinstance(reply, Message) or reply.has_error():
        cause = reply.error.reason if isinstance(reply, Message) else f"it returned a {type(reply).__name__}"
        raise RunError(f"a mod stopped the reply: {cause}")
    return RecordDict({name: reply.content[name] for name in ("arrays", "config") if name in reply.content})
