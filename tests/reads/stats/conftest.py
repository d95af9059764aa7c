import pytest

from tests.reads.stats.simulated import simulate


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    return [simulate(folder, seed) for seed in (1, 2)]


@pytest.fixture
def sample(samples):
    return samples[0]
