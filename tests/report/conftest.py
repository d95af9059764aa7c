import pytest

from tests.report.results import Results


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path)
