"""Given HERO's means for each setting (its tables 1, 2, 17 and 18), the derived tables are the paper's."""

import pytest

from hero_flwr.reports import published

TABLE_3 = {  # worst AFA, AFA drop, worst B10, B10 drop
    "cifar100": {
        "local": [20.73, 13.48, 12.41, 19.42],
        "fedavg": [22.69, 14.74, 13.16, 21.36],
        "glfc": [32.57, 17.54, 22.47, 25.15],
        "mfcl": [31.83, 13.00, 22.83, 18.56],
        "target": [25.42, 7.37, 18.92, 11.20],
        "lander": [33.76, 9.45, 27.63, 13.14],
        "refed_plus": [36.21, 11.68, 28.41, 15.95],
        "tagfed": [42.83, 7.90, 35.92, 12.02],
        "lga": [41.96, 7.71, 34.71, 12.11],
        "fedcbdr": [39.74, 14.17, 31.87, 18.99],
    },
    "tinyimagenet": {
        "local": [12.84, 8.62, 5.13, 13.59],
        "fedavg": [13.31, 9.52, 5.62, 13.69],
        "glfc": [22.17, 13.30, 11.82, 20.94],
        "mfcl": [20.73, 9.99, 11.16, 16.67],
        "target": [19.82, 7.49, 10.94, 14.60],
        "lander": [23.91, 7.38, 14.37, 15.15],
        "refed_plus": [24.52, 8.19, 14.26, 15.88],
        "tagfed": [29.41, 7.42, 21.83, 13.08],
        "lga": [28.76, 6.96, 20.96, 12.65],
        "fedcbdr": [27.42, 10.82, 18.52, 17.31],
    },
}
TABLE_7 = {
    ("cifar100", "Easy"): ["fedcbdr", 53.91, "fedcbdr", 22.73, "fedcbdr", 50.86],
    ("cifar100", "Mild"): ["fedcbdr", 48.16, "tagfed", 29.63, "tagfed", 42.71],
    ("cifar100", "Joint-hard"): ["tagfed", 42.83, "tagfed", 34.27, "tagfed", 35.92],
    ("tinyimagenet", "Easy"): ["fedcbdr", 38.24, "lander", 23.63, "fedcbdr", 35.83],
    ("tinyimagenet", "Mild"): ["tagfed", 33.62, "lander", 30.83, "tagfed", 28.96],
    ("tinyimagenet", "Joint-hard"): ["tagfed", 29.41, "tagfed", 38.92, "tagfed", 21.83],
}
TABLE_19 = {
    "local": [-7.70, 8.94, -14.61, -9.37, 12.15, -9.76],
    "fedavg": [-7.99, 9.24, -15.49, -9.81, 12.42, -10.79],
    "glfc": [-9.04, 8.86, -14.11, -10.18, 11.85, -8.89],
    "mfcl": [-8.02, 8.86, -10.67, -9.31, 12.10, -7.57],
    "target": [-5.47, 8.38, -6.91, -7.06, 11.10, -5.49],
    "lander": [-7.67, 7.60, -11.05, -9.00, 11.60, -8.23],
    "refed_plus": [-8.37, 8.70, -11.92, -9.27, 11.94, -8.63],
    "tagfed": [-6.60, 8.80, -8.52, -5.22, 8.73, -5.86],
    "lga": [-6.35, 8.52, -8.18, -4.83, 8.60, -5.21],
    "fedcbdr": [-7.99, 9.60, -12.60, -12.77, 14.58, -12.15],
}


def numbers(line, *positions):
    return pytest.approx([line[position].mean for position in positions], abs=1e-9)


@pytest.mark.parametrize("data", TABLE_3)
def test_the_derived_tables_are_the_papers(runs, data):
    for block in published.figures()["tables"]:
        if (block["protocol"], block["data"]) == ("hero-core", data):
            cell = block["settings"]["stream.alpha"], block["settings"]["stream.rho"]
            for method, scores in block["methods"].items():
                runs.add(method, *(mean for mean, _ in scores), cell=cell)
    tables = runs.tables()

    robustness = tables["digits-robustness"].rows
    assert {line[0]: numbers(line, 2, 3, 5, 6) for line in robustness} == TABLE_3[data]
    for line in robustness:  # the paper prints five of its nine cells
        assert [cell.incomplete for cell in line[1:7]] == [True, True, False] * 2
        assert line[7] == "5/9"

    best = {line[0]: line[1:7] for line in tables["digits-best"].rows}
    for setting in ("Easy", "Mild", "Joint-hard"):
        assert best[setting][::2] == TABLE_7[data, setting][::2]
        assert numbers(best[setting], 1, 3, 5) == TABLE_7[data, setting][1::2]

    fall = tables["digits-sanity"].rows[1][1]
    assert (round(fall.mean, 2), round(fall.deviation, 2)) == {"cifar100": (11.70, 3.47), "tinyimagenet": (8.97, 1.98)}[
        data
    ]
    if data == "cifar100":
        assert {line[0]: numbers(line, *range(1, 7)) for line in tables["digits-sensitivity"].rows} == TABLE_19
        effects = tables["digits-effects"].texts()
        assert [text for text, _ in effects[3][:4]] == ["Joint-hard", "−11.70 ± 3.47", "+13.96 ± 2.59", "−16.79 ± 4.66"]
