"""The `privacy` section."""

from hero_flwr.config.base import Settings, added_setting


class PrivacySettings(Settings):
    secure_sum: bool = added_setting(False, "Let the server see only the [sum](secure-sum.md) of the clients' replies.")
    sum_range: float = added_setting(
        1024.0, "In a secure sum, values and changes of weights are clipped to plus or minus this.", gt=0, le=1e9
    )
