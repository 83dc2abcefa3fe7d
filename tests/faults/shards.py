"""An operator's view of a Cluster: who serves a key, and moving its slot key by key."""

from redis.crc import key_slot

from redstore.keys import Layout
from tests.support.servers import wait_for

LAYOUT = Layout("redstore", 64)


def slot_of(id):
    return key_slot(LAYOUT.record(b"slot", id.encode()))


def owner(cluster, slot):
    """The primary of a slot, as a running node sees it."""
    asked = next(server for server in cluster.servers if server.process.poll() is None)
    for first, last, (_, port, *_), *_ in asked.client.execute_command("CLUSTER", "SLOTS"):
        if first <= slot <= last:
            return next(server for server in cluster.servers if server.port == port)
    return None


class Move:
    """One slot on its way to the next primary."""

    def __init__(self, cluster, slot):
        self.cluster, self.slot = cluster, slot
        self.source = owner(cluster, slot)
        self.target = cluster.primaries[cluster.primaries.index(self.source) - 1]
        self._set(self.target, "IMPORTING", self.source)
        self._set(self.source, "MIGRATING", self.target)

    def _set(self, server, state, other):
        id = other.client.execute_command("CLUSTER", "MYID")
        server.client.execute_command("CLUSTER", "SETSLOT", self.slot, state, id)

    def carry(self, share):
        """Move this share of the keys that are left."""
        source = self.source.client
        keys = source.execute_command("CLUSTER", "GETKEYSINSLOT", self.slot, 1_000_000)
        for key in keys[: round(len(keys) * share)]:
            source.migrate("127.0.0.1", self.target.port, key, 0, 30_000, auth=self.target.password)

    def finish(self):
        self.carry(1)
        others = [each for each in self.cluster.primaries if each not in (self.source, self.target)]
        for server in (self.target, self.source, *others):
            self._set(server, "NODE", self.target)
        # The target has just raised its epoch; a second move must not race the gossip of that.
        wait_for(lambda: len({_epoch(server) for server in self.cluster.primaries}) == 1)


def _epoch(server):
    info = server.client.execute_command("CLUSTER", "INFO")
    return info.partition(b"cluster_current_epoch:")[2].split()[0]
