"""`doctor`: the servers' settings, and the indexes."""

import shlex

import pytest

from redstore import Store
from tests.admin.world import ANN, findings
from tests.support.sentinel import Sentinels
from tests.support.servers import Server
from tests.support.waiting import eventually

INDEXES = "slots owned agent user token due kinds failed items memory-order memory-digests"


def delete(backend, *kinds):
    for key in [key for kind in kinds for key in backend.keys(kind)]:
        backend.redis(key).delete(key)


async def checks(url, **options):
    async with Store.from_url(url, allow_eviction=True, **options) as store:
        return {check.name: check async for check in store.admin.doctor()}


async def test_repair_rebuilds_every_index(backend):
    store = backend.open(partitions=4)
    token = await ANN.fill(store)
    before, keys = await ANN.snapshot(store), backend.keys()
    assert await findings(store) == []
    delete(backend, *INDEXES.split(), "checkpoints")
    for key in backend.keys("dead"):
        if key.endswith(b":dead"):
            backend.redis(key).delete(key)

    (finding,) = await findings(store)
    assert "--repair" in finding.remedy
    assert await findings(store, repair=True) == []
    assert await findings(store) == []
    assert await ANN.snapshot(store) == before
    assert backend.keys() == keys
    assert len(await store.dead_letters.list()) == 1
    await ANN.verify(store, token)
    await store.erase_user(ANN.id)
    assert ANN.word.encode() not in backend.everything()


async def test_repair_lists_a_schedule_under_the_user_whose_turn_set_it(backend, store):
    async with store.turn(ANN.key):
        await store.set_timer("reminders", "daily", payload=ANN.word, cron="0 9 * * *")
    delete(backend, "owned")
    assert await findings(store, repair=True) == []
    await store.erase_user(ANN.id)
    assert ANN.word.encode() not in backend.everything()


RECORDS = "slot session history mailbox mail outbox dead result thread item memory-entries"


@pytest.mark.backends("redis7")
@pytest.mark.parametrize("kind", [*INDEXES.split(), *RECORDS.split()])
async def test_any_one_deleted_key_is_noticed_and_repaired(backend, file, kind):
    store = backend.open(partitions=4)
    await ANN.fill(store)
    key = backend.keys(kind)[-1]
    if kind == "session":
        key = backend.keys("history")[0].replace(b":history:", b":session:")
    backend.redis(key).delete(key)
    assert [finding.name for finding in await findings(store)] == ["indexes"]
    assert await findings(store, repair=True) == []
    assert await findings(store) == []
    assert await store.slots.len() == len(backend.keys("slot"))
    await store.admin.export_file(file)
    await store.erase_user(ANN.id)
    assert ANN.word.encode() not in backend.everything()


@pytest.mark.backends("redis7")
@pytest.mark.parametrize("kind", ["memory-order", "memory-digests", "memory-log"])
async def test_a_memorys_index_of_the_wrong_type_is_noticed_and_repaired(backend, store, kind):
    await ANN.fill(store)
    before = await ANN.snapshot(store)
    backend.clients[0].set(backend.keys(kind)[0], "x")
    assert [finding.name for finding in await findings(store)] == ["indexes"]
    assert await findings(store, repair=True) == []
    assert await findings(store) == []
    assert await ANN.snapshot(store) == before


@pytest.mark.backends("redis7")
async def test_a_damaged_index_of_streams_is_named(backend, store):
    async with store.turn(ANN.key) as turn:
        await turn.emit("a")
    assert await findings(store) == []
    backend.clients[0].set(backend.key("streams"), "x")
    (finding,) = await findings(store)
    assert "streams" in finding.remedy


@pytest.mark.backends("redis7")
async def test_damaged_and_unknown_keys_are_named_and_left(backend, store):
    await ANN.fill(store)
    (client,), prefix = backend.clients, f"{backend.namespace}:{{0}}:"
    client.hset(prefix + "slot:42:7", "data:z", "not JSON")
    client.set(prefix + "session:odd", "x")
    client.set(prefix + "hologram", "x")
    client.delete(prefix + "memory:7")
    keys = backend.keys()
    records, strays = await findings(store, repair=True)
    assert all(name in records.remedy for name in ("slot:42:7", "session:odd", "memory:7"))
    assert "hologram" in strays.detail
    assert set(keys) - set(backend.keys()) <= {(prefix + "memory-log:7").encode()}
    await store.erase_user(ANN.id)
    assert ANN.word.encode() not in backend.everything()


@pytest.mark.backends("redis7")
async def test_a_lost_layout_is_never_replaced_by_a_wrong_one(backend):
    await ANN.fill(backend.open(partitions=4))
    delete(backend, "layout")
    guessing, knowing = backend.open(), backend.open(partitions=4)
    assert "layout" in [finding.name for finding in await findings(guessing, repair=True)]
    assert await guessing.admin.stored_partitions() is None
    assert await findings(knowing, repair=True) == []
    assert await guessing.admin.stored_partitions() == 4


@pytest.mark.backends("real")
async def test_each_primary_is_checked(backend, store):
    found = [check async for check in store.admin.doctor() if check.server]
    assert len({check.server for check in found}) == len(backend.clients)
    statuses = {(check.name, check.status) for check in found if check.name != "latency"}
    assert statuses == {
        *[(name, "ok") for name in ("version", "eviction", "acl")],
        *[(name, "warn") for name in ("persistence", "replication")],
    }


async def test_risky_settings_come_with_a_remedy_where_config_is_disabled(binary, tmp_path):
    settings = {"maxmemory": "50mb", "maxmemory_policy": "allkeys-lru"}
    with Server(binary, tmp_path, rename_command=("CONFIG", ""), **settings) as server:
        found = await checks(server.url)
    assert (found["eviction"].status, found["indexes"].status) == ("fail", "ok")
    assert "noeviction" in found["eviction"].remedy
    assert "appendonly" in found["persistence"].remedy


@pytest.mark.parametrize(
    ("rule", "status"),
    [("-zadd", "fail"), ("-evalsha", "fail"), ("resetchannels", "warn"), ("-info", "warn")],
)
async def test_the_remedy_for_a_missing_permission_works(binary, tmp_path, rule, status):
    with Server(binary, tmp_path) as server:
        server.client.execute_command("ACL SETUSER bot on >secret ~* &* +@all -@admin", rule)
        login = {"username": "bot", "password": "secret"}
        acl = (await checks(server.url, **login))["acl"]
        assert acl.status == status
        server.client.execute_command("ACL SETUSER bot resetkeys resetchannels")
        server.client.execute_command(*shlex.split(acl.remedy))
        assert (await checks(server.url, **login))["acl"].status == "ok"


async def test_a_sound_sentinel_deployment_passes(binary, tmp_path):
    async def passing():
        found = await checks(deployment.url)
        assert found["version"].server == f"127.0.0.1:{deployment.servers[0].port}"
        return {found[name].status for name in ("persistence", "replication")} == {"ok"}

    with Sentinels(binary, tmp_path, replicas=1, sentinels=1) as deployment:
        deployment.servers[0].client.config_set("appendonly", "yes")
        await eventually(passing, 60)
