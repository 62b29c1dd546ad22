"""The report as one HTML page that opens offline. The template is a string because a FAB carries no .html."""

import base64
from collections import Counter
from collections.abc import Sequence

from jinja2 import Environment, StrictUndefined

from hero_flwr.reports import figures
from hero_flwr.reports.formats import number, size, title
from hero_flwr.reports.runs import Run

_TEMPLATE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>hero_flwr report</title><link rel="icon" href="data:,">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 1120px; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: .6rem 0; display: block; overflow-x: auto }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #d8dde5; text-align: left; vertical-align: top }
.n { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
th.n { white-space: normal } th { vertical-align: bottom }
.note { color: #566070 } .fault { white-space: pre-wrap }
figure { display: inline-block; margin: .5rem 1rem .5rem 0; vertical-align: top }
img { max-width: 100%; max-height: 900px; zoom: .72 }
details { border-top: 1px solid #d8dde5; padding: .6rem 0 } summary { font-weight: 600; cursor: pointer }
</style></head><body>
<h1>hero_flwr report</h1>
<table id="results">
<tr><th>Run</th><th>Dataset</th><th>Model</th><th>Stream</th>
{% for title in ["AFA", "AF", "B10", "Accuracy, last round", "Best accuracy, selected on test data",
"Payload up", "Payload down"] %}<th class="n">{{ title }}</th>{% endfor %}</tr>
{% for label, run in runs %}{% set s = run.summary %}
<tr><td>{{ label }}</td>
<td>{{ s.dataset }}</td><td>{{ s.model }}</td><td><code>{{ s.stream_hash[:8] }}</code></td>
{% for key in ["afa", "af", "b10", "accuracy", "best_accuracy_on_test"] %}
<td class="n">{{ s[key] | number }}</td>{% endfor %}
<td class="n">{{ s.payload_bytes_up | size }}</td><td class="n">{{ s.payload_bytes_down | size }}</td></tr>
{% endfor %}</table>
<p class="note">AFA is the final accuracy, averaged over clients and tasks. AF is the fall from each task's best
score. B10 is the AFA of the worst tenth of clients. Accuracy is weighted by samples. Each row is one run;
compare only rows with the same stream.</p>
{% for caption, image in images %}
<figure><img alt="{{ caption }}" src="data:image/png;base64,{{ image }}">
<figcaption class="note">{{ caption }}</figcaption></figure>{% endfor %}
{% if runs | length > most %}<p class="note">The figures show the first {{ most }} runs.</p>{% endif %}
{% for label, run in runs %}{% set s = run.summary %}{% set m = run.method %}
<details{{ " open" if runs | length == 1 }}><summary>{{ label }}</summary>
<p>{{ m.description }}. The {{ m.scored }} model is scored. Fidelity: {{ m.fidelity }}. {{ m.differences }}</p>
<p>Assumes: {% for name, holds in m.assumptions.items() if holds is true %}{{ name }}{{ "," if not loop.last }}
{% else %}nothing beyond FedAvg{% endfor %}{% if m.assumptions.server_information %}&middot; the server learns
{{ m.assumptions.server_information }}{% endif %}</p>
<p>{{ s.scenario }} stream: {{ s.tasks }} tasks, {{ s.clients }} clients, {{ s.rounds }} rounds a stage,
partition {{ s.partition }}, &alpha; = {{ s.alpha }}, &rho; = {{ s.rho }}, seed {{ s.seed }}.
Measured skew {{ s.h_stat | number(3) }}, order mismatch {{ s.psi_pair | number(3) }}.
{% if s.missing_scores %}<b>{{ s.missing_scores }} scores are missing</b> and left out.{% endif %}
A client took {{ s.client_seconds_per_round | number(3) }} s a round, the server
{{ s.server_seconds_per_round | number(3) }} s.</p>
<table class="levels"><tr><th>Bytes</th><th class="n">Payload</th><th class="n">Serialized</th>
<th class="n">On the wire</th></tr>
{% for way in ["up", "down"] %}<tr><td>{{ way }}</td>{% for level in ["payload", "serialized", "wire"] %}
<td class="n">{{ s[level ~ "_bytes_" ~ way] | size }}</td>{% endfor %}</tr>{% endfor %}</table>
{% for way, title in [("up", "Leaves a site"), ("down", "Reaches a site")] %}
<table class="{{ way }}"><tr><th>{{ title }}</th><th>Phase</th><th class="n">Payload</th>
<th class="n">Serialized</th></tr>
{% for row in run.carriers.itertuples() if row.direction == way %}
<tr><td>{{ row.carrier }}</td><td>{{ row.phase }}</td><td class="n">{{ row.payload_bytes | size }}</td>
<td class="n">{{ row.serialized_bytes | size }}</td></tr>{% endfor %}</table>{% endfor %}
<p class="note">Framing is headers: sample counts, training losses, scores and timings, and in
<code>describe</code> the model's size, the input shape and the label names.</p>
{% if run.wire is not none %}<table class="wire"><tr><th>Client</th><th>Direction</th>
<th class="n">On the wire</th></tr>{% for row in run.wire.itertuples() %}
<tr><td>{{ row.client }}</td><td>{{ row.direction }}</td><td class="n">{{ row.bytes | size }}</td></tr>
{% endfor %}</table>{% endif %}
{% if run.faults %}<table class="faults"><tr><th>Round</th><th>Client</th><th>Fault</th></tr>
{% for fault in run.faults %}<tr><td>{{ fault.round }}</td><td>{{ fault.client }}</td>
<td class="fault">{{ fault.detail }}</td></tr>{% endfor %}</table>{% endif %}
<table><tr><th>Setting</th><th>Value</th><th>Source</th><th>Meaning</th></tr>
{% for key, item in m.hyperparameters.items() %}<tr><td><code>{{ key }}</code></td><td>{{ item.value }}</td>
<td>{{ item.source }}</td><td>{{ item.meaning or "" }}</td></tr>{% endfor %}</table>
</details>{% endfor %}
</body></html>
"""


def render(runs: Sequence[Run]) -> str:
    titles = [title(run.summary) for run in runs]
    uses = Counter(titles)
    labelled = [(f"{t} ({run.folder.name})" if uses[t] > 1 else t, run) for t, run in zip(titles, runs, strict=True)]
    shown = labelled[: figures.MOST_RUNS]
    drawn = [
        ("Learning curves", figures.learning_curves(shown)),
        ("Final accuracy of each client", figures.client_scores(shown)),
    ]
    if continual := [(label, run) for label, run in shown if run.summary["tasks"] > 1]:
        drawn.append(
            ("Accuracy on each task after each stage, mean over clients", figures.accuracy_matrices(continual))
        )
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"number": number, "size": size}
    images = [(caption, base64.b64encode(figures.png(figure)).decode()) for caption, figure in drawn]
    return environment.from_string(_TEMPLATE).render(runs=labelled, images=images, most=figures.MOST_RUNS)
