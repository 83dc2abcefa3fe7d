import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from redstore.sync import Store


@pytest.fixture
def open_store(backend):
    """Opens blocking stores, which are closed before the backend looks for leaks."""
    stores = []

    def open_store(**options):
        stores.append(Store.from_url(backend.url, namespace=backend.namespace, **options))
        return stores[-1]

    yield open_store
    for store in stores:
        store.close()


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture
def pool():
    with ThreadPoolExecutor(16) as pool:
        yield pool


@pytest.fixture
def serving():
    """Runs a worker on a thread for the length of a block."""

    @contextmanager
    def serving(worker):
        thread = threading.Thread(target=worker.run)
        thread.start()
        try:
            yield worker
        finally:
            worker.stop(0)
            thread.join()

    return serving
