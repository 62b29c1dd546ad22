import ast

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_example_notebook_runs_on_ray(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    scores, result, accuracy = (output["data"] for output in outputs if output["output_type"] == "execute_result")
    scores = ast.literal_eval(scores["text/plain"])
    assert list(scores) == ["fedavg", "masked"]
    assert all(words in result["text/html"] for words in ("<table", "data:image/png"))
    assert 100 * float(accuracy["text/plain"]) == pytest.approx(scores["masked"], abs=5)
