"""A table as Markdown, CSV and LaTeX. Names and settings are users' text, and stay text in each."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

from hero_flwr import files
from hero_flwr.reports.tables import Table
from hero_flwr.reports.values import Value

_LETTERS = """alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi psi omega
Gamma Delta Theta Lambda Sigma Phi Omega"""
_GREEK = dict(zip("αβγδεζηθκλμνξπρστφχψωΓΔΘΛΣΦΩ", _LETTERS.split(), strict=True))
_MATH = _GREEK | {"±": "pm", "↑": "uparrow", "↓": "downarrow", "×": "times", "$": "mathdollar"}
_MATH |= {"≤": "leq", "≥": "geq", "∞": "infty", "→": "rightarrow"}
_LATEX = {
    **{character: f"\\{character}" for character in "&%#_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},
    **{character: f"$\\{name}$" for character, name in _MATH.items()},
    **{character: f"${character}$" for character in "<>|"},
    "\\": r"$\backslash$",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r"\texttt{\char34}",
    "†": r"$^\dagger$",
    "−": "$-$",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "’": "'",
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u0327"
_LONG_TEXT = 40
_COUNTS = ("Seeds", "Cells", "Methods")
_DOCUMENT = r"""\documentclass{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage{booktabs, graphicx}
\begin{document}
%s
\end{document}
"""


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))


def latex_text(text: str) -> str:
    """A character that pdfLaTeX's default fonts lack is written as its code point."""

    def letter(character: str) -> str:
        base, *accents = list(unicodedata.normalize("NFD", character))
        plain = " " <= base <= "~" and len(accents) < 2 and set(accents) <= set(_ACCENTS) and ord(character) < 256
        return _LATEX.get(character) or (character if plain else f"{{[}}U+{ord(character):04X}{{]}}")

    return re.sub(r"([-'])(?=\1)", r"\1{}", "".join(map(letter, " ".join(unicodedata.normalize("NFC", text).split()))))


def spans(table: Table) -> list[tuple[str, int]]:
    """The upper line of headings, each with its number of columns; empty if the table has none."""
    found = [(title, len(list(heads))) for title, heads in itertools.groupby(table.heads, lambda head: head.group)]
    return found if any(title for title, _ in found) else []


def markdown(table: Table) -> str:
    lines = [
        [markdown_text(f"{head.group} {head.text}") for head in table.heads],
        ["---:" if numeric else "---" for numeric in table.numeric],
    ]
    for number, row in enumerate(table.texts()):
        if heading := table.breaks.get(number):
            lines.append([f"*{markdown_text(heading)}*", *[""] * (len(row) - 1)])
        lines.append([f"**{markdown_text(text)}**" if best else markdown_text(text) for text, best in row])
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [markdown_text(table.caption), body, markdown_text(table.legend)])) + "\n"


def records(table: Table) -> list[dict[str, object]]:
    """At full precision. A value becomes its mean, `deviation`, `n`, perhaps `low` and `high`, and a `mark`."""
    found: list[dict[str, object]] = [{} for _ in table.rows]
    if table.breaks:
        found = [{table.group_title: title} for title in table.groups]
    for position, (head, numeric) in enumerate(zip(table.heads, table.numeric, strict=True)):
        cells = [row[position] for row in table.rows]
        bounded = any(isinstance(cell, Value) and cell.interval for cell in cells)
        for record, cell in zip(found, cells, strict=True):
            if not numeric:
                record[head.name] = cell
                continue
            value = cell if isinstance(cell, Value) else Value(status="unused")
            mark = "best" * value.best + "incomplete" * value.incomplete
            fields: dict[str, object] = {"": value.mean, " deviation": value.deviation, " n": value.n or None}
            fields |= dict(zip((" low", " high"), value.interval or (None, None), strict=True)) if bounded else {}
            fields[" mark"] = value.status or "missing" if value.mean is None else mark
            record |= {head.name + suffix: number for suffix, number in fields.items()}
    return found


def csv(table: Table) -> bytes:
    lines = records(table)
    return files.csv_bytes([list(lines[0]), *(list(line.values()) for line in lines)])


def latex(table: Table) -> str:
    """A float that needs booktabs and graphicx, and shrinks to the line if it must. Its notes stand below."""
    texts, numbers = table.texts(), table.numeric
    wordy = [max(len(row[i][0]) for row in texts) > _LONG_TEXT and i > 0 for i in range(len(table.heads))]
    kinds = [
        "r" if numeric else "p{6.5cm}" if long else "l" for numeric, long in zip(table.numeric, wordy, strict=True)
    ]
    kinds = ["c" if head.title in _COUNTS else kind for head, kind in zip(table.heads, kinds, strict=True)]
    lines, start, rules = [], 1, ""
    for title, width in spans(table):
        rules += rf"\cmidrule(lr){{{start}-{start + width - 1}}}" * bool(title)
        start += width
    if rules:
        above = (rf"\multicolumn{{{width}}}{{c}}{{{_stacked(title, width)}}}" for title, width in spans(table))
        lines += [_line(list(above)), rules]
    lines += [_line([latex_text(head.text) for head in table.heads]), r"\midrule"]
    for number, row in enumerate(texts):
        if heading := table.breaks.get(number):
            lines += [r"\midrule"] * (number > 0)
            lines.append(_line([rf"\multicolumn{{{len(row)}}}{{l}}{{\textit{{{latex_text(heading)}}}}}"]))
        cells = [_figure(*cell) if numeric else latex_text(cell[0]) for cell, numeric in zip(row, numbers, strict=True)]
        lines.append(_line([rf"\raggedright {c}" if k[0] == "p" else c for c, k in zip(cells, kinds, strict=True)]))
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\small\setlength{\tabcolsep}{5pt}\setlength{\belowcaptionskip}{6pt}",
            rf"\caption{{{latex_text(table.caption)}}}",
            rf"\label{{tab:{table.name}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(kinds)}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            *[rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {latex_text(table.legend)}}}"] * bool(table.legend),
            "\\end{table}\n",
        ]
    )


def latex_document(tables: Sequence[Table]) -> str:
    """LaTeX holds only so many floats in waiting, so the pages are cleared now and then."""
    inputs = [rf"\input{{tables/{t.name}.tex}}" + r"\clearpage" * (i % 12 == 11) for i, t in enumerate(tables)]
    return _DOCUMENT % "\n".join(inputs)


def _figure(text: str, best: bool) -> str:
    """The mean stands out, and what qualifies it is set small."""
    mean, _, rest = (text, "", "") if text[:1].isalpha() else text.partition(" ")
    mean = rf"\textbf{{\boldmath {latex_text(mean)}}}" if best else latex_text(mean)
    return rf"{mean}\,{{\scriptsize {latex_text(rest.replace('± ', '±'))}}}" if rest else mean


def _stacked(title: str, width: int) -> str:
    if len(title) <= 16 * width:
        return latex_text(title)
    return r"\shortstack{" + r"\\".join(map(latex_text, title.split(", "))) + "}"


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
