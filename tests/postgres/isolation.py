"""Tests reach only servers that they started."""

import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def no_outside_database():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("PG", "DB_", "SEQMILL_DSN")):
                patch.delenv(name)
        yield
