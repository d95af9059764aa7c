import pytest

from tests.report.results import Results
from tests.web.workbench import browser

__all__ = ["browser"]


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path)
