"""The two apps. The ClientApp tells our server's messages from a stock strategy's by their header."""

from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from hero_flwr.engine.backends.flower_apps import handling_all, server_app
from hero_flwr.engine.client import mods
from hero_flwr.engine.client.node import reply_to
from hero_flwr.engine.common.protocol import is_ours
from hero_flwr.engine.server.link import Runtime
from hero_flwr.errors import InputError
from hero_flwr.flower_api.numpy_client import WeightsClient
from hero_flwr.flower_api.setup import Setup
from hero_flwr.flower_api.strategy import serve


def make_server_app(setup: Setup) -> ServerApp:
    def main(grid: Grid, context: Context) -> None:
        own = setup.under(context.run_config)
        serve(own, grid, Runtime(note=print, progress=lambda done, total, _: print(f"{done} of {total} rounds done")))
        print(f"Report: {own.folder / 'report.html'}")

    return server_app(main)


def make_client_app(setup: Setup) -> ClientApp:
    def handle(message: Message, context: Context) -> Message:
        own = setup.under(context.run_config)
        with own.pinned():
            if is_ours(message.content):
                return Message(
                    reply_to(message.content, own.folder, context.node_config, (message, context)), reply_to=message
                )
            names = own.experiment.config.mods
            clips = any("clipping" in name.lower() for name in names)  # Flower's mods for a strategy's clipping_norm
            trains = message.metadata.message_type == "train"
            return mods.chained(names if trains else [], lambda *arrival: _answer(own, clips, *arrival))(
                message, context
            )

    return handling_all(handle)


def _answer(setup: Setup, mod_clips: bool, message: Message, context: Context) -> Message:
    """A stock strategy's message, answered under the keys that it came with."""
    content, kind = message.content, message.metadata.message_type
    if len(content.array_records) != 1 or kind not in ("train", "evaluate"):
        raise InputError("A strategy must send this client a `train` or `evaluate` message with one ArrayRecord.")
    client = WeightsClient(setup, int(context.node_config["partition-id"]), context)
    ((key, record),) = content.array_records.items()
    names = client.array_names if set(record) == set(client.array_names) else list(record)
    arrays = [record[name].numpy() for name in names]
    config = {k: v for other in content.config_records.values() for k, v in other.items()}
    if kind == "evaluate":
        loss, examples, metrics = client.evaluate(arrays, config)
        figures = MetricRecord({**metrics, "eval_loss": loss, "num-examples": examples})
        return Message(RecordDict({"metrics": figures}), reply_to=message)
    arrays, examples, metrics = client.fit(
        arrays, {k: v for k, v in config.items() if not (mod_clips and k == "clipping_norm")}
    )
    trained = dict(zip(names, arrays, strict=True))
    reply = ArrayRecord({name: Array(trained[name]) for name in record})
    return Message(
        RecordDict({key: reply, "metrics": MetricRecord({**metrics, "num-examples": examples})}), reply_to=message
    )
