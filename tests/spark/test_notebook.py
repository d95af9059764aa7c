import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "examples" / "populations.ipynb"


def test_the_notebook_places_the_samples_and_plots_them(tmp_path):
    notebook = nbformat.read(NOTEBOOK, 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    said = "".join(output.get("text", "") for output in outputs)
    assert int(re.search(r"(\d+) of 300 samples are placed rightly", said)[1]) >= 285
    assert outputs[-1]["data"]["application/vnd.plotly.v1+json"]["data"]
