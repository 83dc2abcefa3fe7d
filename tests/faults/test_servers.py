"""Servers that forget their scripts, restart, fail over or give a slot away."""

import signal
import time

import pytest

from redstore import LeaseLostError, OutcomeUnknownError, UnavailableError
from tests.faults.history import violations
from tests.faults.load import ROUNDS
from tests.faults.replication import await_successor, caught_up, cut_off, rejoin, replicas_of
from tests.faults.shards import Move, owner, slot_of
from tests.support.servers import wait_for

pytestmark = pytest.mark.slow


def fail_over(load, deployment, find_primary):
    """Cut a primary off from its replicas, let it run on, kill it, and bring it back as a replica.

    Returns the operations that it may have acknowledged alone.
    """
    primary = wait_for(find_primary)
    replicas = wait_for(lambda: replicas_of(primary, deployment), 60)
    safe = load.finished()
    caught_up(primary, replicas)
    cut_off(primary, replicas)
    if "replicas" in load.plan.options:
        time.sleep(0.5)
    else:
        load.advance(10)
    primary.kill()
    at_risk = set(load.read()) - safe
    rejoin(replicas)
    await_successor(deployment, primary, replicas)

    def replaced():
        # A Sentinel that lags may demote the successor, which would then copy the old disk.
        successor = find_primary()
        return successor not in (primary, None) and successor.client.role()[0] == b"master"

    wait_for(replaced, 60)
    primary.start()
    load.advance()
    if ROUNDS > 1:
        wait_for(lambda: primary in replicas_of(find_primary(), deployment), 60)
    return at_risk


def test_script_flush_causes_no_error(server, new_load):
    load = new_load(server).start(3)
    for _ in range(15 * ROUNDS):
        load.advance(1)
        server.client.script_flush()
    load.advance()
    load.verify()


def test_a_killed_server_comes_back_with_all_that_it_acknowledged(server, new_load):
    assert server.client.config_get("appendfsync") == {"appendfsync": "always"}
    load = new_load(server).start(3)
    for _ in range(4 * ROUNDS):
        load.advance(5)
        server.kill()
        time.sleep(load.dice.random() / 4)
        server.start()
    load.advance()
    load.verify()


def test_work_resumes_after_an_outage_longer_than_the_deadline(server, new_load):
    load = new_load(server, store={"deadline": 1, "lease": 1}).start(3)
    for _ in range(ROUNDS):
        load.advance(5)
        server.kill()
        before = set(load.read())
        load.wait(lambda old=before: any(load.calls[op].error for op in set(load.calls) - old))
        server.start()
    load.advance()
    load.wait(lambda: not load.has_mail())
    load.verify(UnavailableError, OutcomeUnknownError, LeaseLostError)


@pytest.fixture(params=["sentinel", "cluster"])
def replicated(request):
    """A deployment, and a way to find the primary that is to fail."""
    if request.param == "sentinel":
        sentinels = request.getfixturevalue("sentinels")
        return sentinels, lambda: sentinels.primaries[0]
    cluster = request.getfixturevalue("start_cluster")(replicas=1)
    cluster.primaries = cluster.servers  # Any of them may be one by the end.
    return cluster, lambda: owner(cluster, slot_of("count-0"))


def test_a_failover_loses_nothing_that_a_replica_confirmed(replicated, new_load):
    deployment, find_primary = replicated
    load = new_load(deployment, store={"replicas": 1, "lease": 3, "deadline": 60}).start(3)
    load.advance(5)
    for _ in range(ROUNDS):
        fail_over(load, deployment, find_primary)
    load.verify(LeaseLostError)


def test_without_replicas_a_failover_loses_only_the_unreplicated_tail(replicated, new_load):
    deployment, find_primary = replicated
    store = {"lease": 3, "deadline": 60}
    load = new_load(deployment, store=store, forward_ids=True).start(3)
    load.advance(5)
    at_risk = set().union(*(fail_over(load, deployment, find_primary) for _ in range(ROUNDS)))
    load.verify(LeaseLostError, OutcomeUnknownError, expendable=at_risk)
    # The tail was real, so the test above owes its result to `replicas`.
    assert any(text.startswith("lost") for text in violations(load.calls, load.stored))


def test_a_frozen_primary_is_left_for_its_successor(replicated, new_load):
    deployment, find_primary = replicated
    load = new_load(deployment, store={"replicas": 1, "lease": 3, "deadline": 60}).start(3)
    load.advance(5)
    primary = find_primary()
    replicas = wait_for(lambda: replicas_of(primary, deployment), 60)
    caught_up(primary, replicas)
    primary.process.send_signal(signal.SIGSTOP)
    await_successor(deployment, primary, replicas)
    # A replica that still followed it could confirm a write that its successor never sees.
    wait_for(lambda: all(primary.port not in each.client.role()[2:3] for each in replicas), 60)
    # It wakes up as a primary with calls in its sockets, and answers them before it knows better.
    primary.process.send_signal(signal.SIGCONT)
    load.advance()
    load.verify(LeaseLostError)


def test_slots_that_are_held_half_moved_cause_no_error(start_cluster, new_load):
    cluster = start_cluster()
    load = new_load(cluster, chats=3).start(3)
    for _ in range(ROUNDS):
        for kind in ("count", "chain", "append", "mail", "sink"):
            load.advance(3)
            move = Move(cluster, slot_of(f"{kind}-{load.dice.randrange(3)}"))
            for share in (0.3, 0.5, 1):
                move.carry(share)
                time.sleep(0.1)
            move.finish()
    load.advance()
    load.verify()
