"""Replicated deployments on loopback, started from the configuration files in docker/."""

from pathlib import Path

from tests.support.servers import Server, free_port, wait_for

DOCKER = Path(__file__).parents[2] / "docker"
SERVICE = "redstore"


def configure(server, *names, lines=()):
    """Give a server a file of its own that includes docker/<names>: Sentinel rewrites that file."""
    server.config = server.folder / "node.conf"
    includes = [f'include "{DOCKER / name}"' for name in names]
    server.config.write_text("\n".join([*includes, *lines, ""]))
    return server


class Sentinels:
    """A primary, its replicas and their Sentinels. `tls` is the settings for TLS, if any."""

    def __init__(self, binary, folder, *, replicas=2, sentinels=3, password=None, tls=None):
        def server(**settings):
            secure = {**tls, "tls_port": free_port(), "tls_replication": "yes"} if tls else {}
            return Server(binary, folder, password=password, **secure, **settings)

        self.password, self.tls = password, tls
        self.servers = [server() for _ in range(1 + replicas)]
        self.sentinels = [server(sentinel=()) for _ in range(sentinels)]
        first = f"127.0.0.1 {_port(self.servers[0])}"
        for index, node in enumerate(self.servers):
            lines = [f"replicaof {first}"] if index else []
            configure(node, "redis.conf", "replicated.conf", lines=lines)
        lines = [
            f"sentinel monitor {SERVICE} {first} {sentinels // 2 + 1}",
            *([f"sentinel auth-pass {SERVICE} {password}"] if password else []),
            (DOCKER / "sentinel.conf").read_text(),
            f"sentinel failover-timeout {SERVICE} 3000",
        ]
        for sentinel in self.sentinels:
            configure(sentinel, lines=lines)

    @property
    def url(self):
        hosts = ",".join(f"127.0.0.1:{_port(sentinel)}" for sentinel in self.sentinels)
        scheme = "rediss+sentinel" if self.tls else "redis+sentinel"
        if not self.password:
            return f"{scheme}://{hosts}/{SERVICE}"
        return f"{scheme}://:{self.password}@{hosts}/{SERVICE}?sentinel_password={self.password}"

    @property
    def primaries(self):
        """The one server that the first Sentinel names, in a list."""
        port = self.sentinels[0].client.sentinel_master(SERVICE)["port"]
        return [server for server in self.servers if _port(server) == port]

    def start(self):
        for server in self.servers:
            server.start()
        wait_for(self._replicating)
        for sentinel in self.sentinels:
            sentinel.start()
        wait_for(lambda: all(map(self._knows_all, self.sentinels)))
        return self

    def _replicating(self):
        good = self.servers[0].client.info("replication")["min_slaves_good_slaves"]
        return good == len(self.servers) - 1

    def _knows_all(self, sentinel):
        state = sentinel.client.sentinel_master(SERVICE)
        known = state["num-slaves"] + state["num-other-sentinels"] + 2
        return known == len(self.servers) + len(self.sentinels)

    def kill(self):
        for server in self.sentinels + self.servers:
            server.kill()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *error):
        self.kill()


def _port(server):
    return server.settings.get("tls-port", server.port)
