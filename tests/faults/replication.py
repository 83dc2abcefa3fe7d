"""An operator's view of a primary and its replicas."""

from tests.support.sentinel import SERVICE
from tests.support.servers import wait_for


def replicas_of(primary, deployment):
    info = primary.client.info("replication")
    ports = {info[f"slave{n}"]["port"] for n in range(info["connected_slaves"])}
    return [server for server in deployment.servers if server.port in ports]


def caught_up(primary, replicas):
    offset = primary.client.info("replication")["master_repl_offset"]

    def has_it(replica):
        info = replica.client.info("replication")
        return info["master_link_status"] == "up" and info["slave_repl_offset"] >= offset

    return wait_for(lambda: all(map(has_it, replicas)), 60)


def cut_off(primary, replicas):
    """Stop replication, and let the primary go on taking writes."""
    primary.client.config_set("min-replicas-to-write", 0)
    for replica in replicas:
        replica.client.config_set("masterauth", "wrong")
    primary.client.client_kill_filter(_type="slave")


def rejoin(replicas):
    for replica in replicas:
        replica.client.config_set("masterauth", replica.password)


def await_successor(deployment, primary, replicas):
    """Have a silent primary replaced soon. A busy machine must not cause failovers of its own."""

    def set_timeout(millis):
        for sentinel in getattr(deployment, "sentinels", ()):
            sentinel.client.sentinel_set(SERVICE, "down-after-milliseconds", millis)
        for server in deployment.servers:
            if server is not primary:
                server.client.config_set("cluster-node-timeout", millis)

    set_timeout(1500)
    wait_for(lambda: any(replica.client.role()[0] == b"master" for replica in replicas), 60)
    set_timeout(5000)
