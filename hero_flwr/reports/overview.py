"""The report of several runs, as one HTML page that opens offline and as one Markdown file."""

from collections.abc import Sequence

from hero_flwr.reports import markup, page
from hero_flwr.reports.contents import Section
from hero_flwr.reports.runs import Run

MOST_DETAILED = 24
"""With more runs than this, the page details one run of each method in each study."""

_SECTIONS = """<nav>{% for section in sections %}<a href="#s-{{ section.name }}">{{ section.family.title }}</a>
{% endfor %}<a href="#runs">Runs</a> <a href="#methods">Methods</a></nav>
{% for title, lines in warnings.items() %}<details class="warnings"{{ " open" if lines | length < 9 }}>
<summary>{{ title }}</summary><ul>{% for line in lines %}<li>{{ line }}</li>{% endfor %}</ul></details>{% endfor %}
{% for section in sections %}<h2 id="s-{{ section.name }}">{{ section.family.title }}</h2>
{% for study in section.family.studies %}<p class="note">{{ study.description }}</p>{% endfor %}
{% for table in section.tables %}{% set numeric = table.numeric %}
<p class="caption">{{ table.caption }}</p>
<table class="results" id="{{ table.name }}">
{% if spans(table) %}<tr>{% for title, width in spans(table) %}
<th class="above" colspan="{{ width }}">{{ title }}</th>{% endfor %}</tr>{% endif %}
<tr>{% for head in table.heads %}<th class="{{ 'n' if numeric[loop.index0] }}">{{ head.text }}</th>{% endfor %}</tr>
{% for row in table.texts() %}<tr>{% for text, best in row %}<td class="{{ 'n' if numeric[loop.index0] }}">
{%- if best %}<strong>{{ text }}</strong>{% else %}{{ text }}{% endif %}</td>{% endfor %}</tr>
{% endfor %}</table>
<p class="note">{{ table.legend }} <code class="files">tables/{{ table.name }}.{md,csv,tex}</code></p>
{% endfor %}
{% for picture in section.pictures %}
<figure class="wide"><img alt="{{ picture.caption }}" src="data:image/png;base64,{{ picture.png | base64 }}">
<figcaption class="note">{{ picture.caption }} <code class="files">figures/{{ picture.name }}.{pdf,png}</code>
</figcaption></figure>{% endfor %}
<p class="caption">Left out</p>
<ul class="note left-out">{% for line in section.left_out %}<li>{{ line }}</li>{% endfor %}</ul>
{% endfor %}
<h2 id="runs">Runs</h2>
<details{{ " open" if runs | length <= most }}><summary>{{ runs | length }} finished</summary>
"""
_METHODS = """</details><h2 id="methods">Methods</h2>
{% if runs | length > most %}<p class="note">The first run of each method in each study. Every run's folder has a page
of its own.</p>{% endif %}
"""


def html(sections: Sequence[Section], runs: Sequence[Run], warnings: dict[str, list[str]]) -> str:
    studies = [study for section in sections for study in section.family.studies]
    first = {row.entries[0].folder for study in studies for row in study.rows}
    every = page.labelled(runs)
    return page.template(page.HEAD + _SECTIONS + page.RUNS + _METHODS + page.DETAILS).render(
        sections=sections,
        warnings=warnings,
        spans=markup.spans,
        runs=every,
        detailed=[(label, run) for label, run in every if len(runs) <= MOST_DETAILED or run.folder in first],
        names=page.names(runs),
        most=MOST_DETAILED,
    )


def markdown(sections: Sequence[Section], warnings: dict[str, list[str]]) -> str:
    def listed(title: str, lines: Sequence[str]) -> str:
        return "\n".join([f"{title}:\n", *(f"- {markup.markdown_text(line)}" for line in lines)])

    parts = ["# hero\\_flwr report", *(listed(title, lines) for title, lines in warnings.items())]
    for section in sections:
        parts.append(f"## {markup.markdown_text(section.family.title)}")
        parts += [markup.markdown_text(study.description) for study in section.family.studies]
        parts += [markup.markdown(table).rstrip() for table in section.tables]
        parts += [f"![{markup.markdown_text(one.caption)}](figures/{one.name}.png)" for one in section.pictures]
        parts.append(listed("Left out", section.left_out))
    return "\n\n".join(parts) + "\n"
