"""A message's content in as few of Flower's objects as can hold it, since each object costs a request on every hop.

This is the lowest layer of a deployment. Strategies, mods and the meter see the named arrays.
"""

import json

from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from hero_flwr.engine.backends.flower_apps import handling_all

INLINE_BYTES = 1 << 20
"""Larger data goes in an array, which Flower cuts into chunks and stores once for all the sites that get it."""


def seal(content: RecordDict) -> RecordDict:
    arrays = content.array_records["arrays"]
    index = [[name, array.dtype, array.shape, array.stype, len(array.data)] for name, array in arrays.items()]
    data = b"".join(array.data for array in arrays.values())
    fields = {
        f"{name}/{key}": value for name, record in content.config_records.items() for key, value in record.items()
    }
    fields["index"] = json.dumps(index, separators=(",", ":"))
    if len(data) <= INLINE_BYTES:
        return RecordDict({"envelope": ConfigRecord(fields | {"data": data})})
    whole = ArrayRecord({"data": Array("uint8", (len(data),), "bytes", data)})
    return RecordDict({"envelope": ConfigRecord(fields), "data": whole})


def unseal(sealed: RecordDict) -> RecordDict:
    """What is no envelope stays as it is, for its receiver to refuse."""
    try:
        fields = dict(sealed.config_records["envelope"])
        data = fields.pop("data") if "data" in fields else sealed.array_records["data"]["data"].data
        if not isinstance(data, bytes):
            return sealed
        content, start = RecordDict({"arrays": ArrayRecord()}), 0
        for name, dtype, shape, stype, length in json.loads(str(fields.pop("index"))):
            if not 0 <= length <= len(data) - start or not all(type(size) is int for size in shape):
                return sealed
            content.array_records["arrays"][name] = Array(dtype, tuple(shape), stype, data[start : start + length])
            start += length
        for full_name, value in fields.items():
            name, _, key = full_name.partition("/")
            content[name] = ConfigRecord({**content.config_records.get(name, {}), key: value})
    except (KeyError, ValueError, TypeError, RecursionError):
        return sealed
    return content if start == len(data) else sealed


def around(app: ClientApp) -> ClientApp:
    def handle(message: Message, context: Context) -> Message:
        message.content = unseal(message.content)
        return Message(seal(app(message, context).content), reply_to=message)

    return handling_all(handle)
