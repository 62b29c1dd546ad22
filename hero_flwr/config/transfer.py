"""The `codec` and `network` sections."""

from hero_flwr.config.base import Settings


class CodecSettings(Settings):
    pass


class NetworkSettings(Settings):
    pass
