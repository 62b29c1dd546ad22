"""HtFLlib's model groups, with members in the order in which clients get them."""

from hero_flwr.models.base import Group

_SENSORS = [f"harcnn{name}" for name in ("2-s1", "2-s2", "2-s3", "1-s1", "1-s2", "1-s3", "3-s1", "3-s2")]

GROUPS = [
    Group("HtFE-img-2", ["cnn", "resnet18"]),
    Group("HtFE-sen-8", _SENSORS),
]
