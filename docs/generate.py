"""Write the pages that are made from the code: python docs/generate.py"""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from hero_flwr.config import Config
from hero_flwr.config.base import allowed_range, fields
from hero_flwr.methods import methods

SETTINGS = """\
# Settings

A setting comes from, in rising order: the shared default below, the method's own default, CONFIG, and each
`KEY=VALUE` in turn. In a file, keys may be nested or dotted. `method: fedprox` is short for `method.name`, and
likewise for `dataset`, `model` and `engine`. An override that names another method or dataset drops the file's
other keys in that section. A relative path means the working directory's file, or else the one beside the config.
A config may have 1 MiB.

A config that serves several methods holds their own keys under `per_method`. The chosen method's part beats the
rest of the file, and `KEY=VALUE` beats both:

```yaml
per_method:
  fedprox: {method.mu: 0.1, train.lr: 0.01}
```

`method.*` settings are on [each method's page](methods.md), and `dataset.*` settings in
[datasets.md](datasets.md) and [own-data.md](own-data.md). `python docs/generate.py` writes this page.

| Key | Default | Values | Meaning |
|---|---|---|---|
"""
METHODS = """\
# Methods

`reference` follows the official code; `adapted` departs from it as its page says; for an `approximation` the sources
were not available. Every method runs on static and continual streams, and `train.replay=N` gives any of them a
memory of N samples per client. Only some take [graphs](graphs.md).
To add one, see [own-method.md](own-method.md). `python docs/generate.py` writes this page.

| Method | Idea | Scored model | Needs | Relies on | The server also learns | Fidelity |
|---|---|---|---|---|---|---|
"""


def values(field: FieldInfo) -> str:
    kinds = [kind for kind in (field.annotation, *get_args(field.annotation)) if get_origin(kind) is Literal]
    return ", ".join(f"`{choice}`" for choice in get_args(kinds[0])) if kinds else allowed_range(field)


def pages() -> dict[str, str]:
    settings, table = SETTINGS, METHODS
    for key, field in fields(Config):
        default = "" if field.default in (None, {}, []) else f"`{json.dumps(field.default).strip(chr(34))}`"
        settings += f"| `{key}` | {default} | {values(field)} | {field.description} |\n"
    for name, method in methods().items():
        relies = ", ".join(key for key, holds in vars(method.assumptions).items() if holds is True)
        cells = [method.description, method.scored, ", ".join(method.needs).replace("_", " "), relies]
        cells += [method.assumptions.server_information, method.fidelity]
        table += f"| [`{name}`](methods/{name}.md) | {' | '.join(cells)} |\n"
    return {"settings.md": settings, "methods.md": table}


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text)
