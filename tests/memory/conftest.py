import pytest

from tests.memory.doubles import open_memory


@pytest.fixture(autouse=True)
def _extra():
    pytest.importorskip("numkong")


@pytest.fixture
def memory(store):
    return open_memory(store)
