"""Each test gets servers of its own, started from the configuration files in docker/."""

from contextlib import ExitStack, closing

import pytest

from tests.faults.load import ROUNDS, SEED, Load
from tests.support import servers
from tests.support.proxy import Proxy
from tests.support.sentinel import Sentinels, configure

PASSWORD = "fault-suite"


def pytest_generate_tests(metafunc):
    """The long run meets every kind of server at hand, and the short one the oldest."""
    if ROUNDS > 1 and "binary" in metafunc.fixturenames:
        found = servers.binaries()
        metafunc.parametrize("binary", found.values(), ids=list(found))


@pytest.fixture
def stack(binary):
    print(f"REDSTORE_SEED={SEED} on {binary}")
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def server(binary, tmp_path, stack):
    node = servers.Server(binary, tmp_path, config=True, password=PASSWORD)
    return stack.enter_context(configure(node, "redis.conf"))


@pytest.fixture
def proxy(server, stack):
    proxy = stack.enter_context(Proxy(server.port, seed=SEED))
    proxy.url = server.url.replace(f":{server.port}", f":{proxy.port}")
    return proxy


@pytest.fixture
def sentinels(binary, tmp_path, stack):
    return stack.enter_context(Sentinels(binary, tmp_path, password=PASSWORD))


@pytest.fixture
def start_cluster(binary, tmp_path, stack):
    def start(replicas=0):
        cluster = servers.Cluster(
            binary, tmp_path, replicas=replicas, config=True, password=PASSWORD
        )
        files = ["redis.conf", *(["replicated.conf"] if replicas else []), "cluster.conf"]
        for node in cluster.servers:
            configure(node, *files)
        return stack.enter_context(cluster)

    return start


@pytest.fixture
def new_load(tmp_path, stack):
    return lambda *args, **plan: stack.enter_context(closing(Load(tmp_path, *args, **plan)))
