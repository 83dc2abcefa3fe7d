import asyncio
import copy
import enum
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel, Field, SecretStr

from redstore import (
    CorruptDataError,
    InvalidValueError,
    MemoryStorage,
    Message,
    StateKey,
    StateStorage,
    TooLargeError,
)
from tests.support.waiting import eventually

KEY = StateKey(42, 7)
AWKWARD = ["u", "u:history", "{a}", "a}{b", "*", "a b", "🙂", "a\nb", "%3A", "a\x00b", "gate"]


class Cart(BaseModel):
    items: list[str] = []
    due: datetime | None = None
    total_price: int = Field(0, alias="totalPrice")


class Gift(Cart):
    note: str


class Order(BaseModel):
    cart: Cart


class Login(BaseModel):
    password: SecretStr


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


async def test_reads_create_nothing(store, backend):
    slots = store.slots
    assert await slots.get_state(KEY) is None
    assert await slots.get_data(KEY, "a") is None
    assert await slots.get_all_data(KEY) == {}
    assert await slots.is_empty()
    assert backend.everything() == b""


async def test_each_clear_removes_only_its_part(store, backend):
    slots = store.slots
    await store.sessions.append_messages(KEY, [Message("user", "hi")], create_for="bot")
    await slots.set_state(KEY, "s")
    await slots.set_data(KEY, "a", 1)
    await slots.clear_state(KEY)
    assert (await slots.get_state(KEY), await slots.get_all_data(KEY)) == (None, {"a": 1})
    await slots.set_state(KEY, "s")
    await slots.clear_data(KEY)
    assert (await slots.get_state(KEY), await slots.get_all_data(KEY)) == ("s", {})
    await slots.clear_all(KEY)
    assert await slots.len() == 0
    assert backend.keys("slot") == backend.keys("owned") == []
    assert len(await store.sessions.load_messages(KEY)) == 1


async def test_values_come_back_equal(store):
    values = [None, True, 1.0, -0.1, 1e300, 2**63 - 1, -(2**63), 2**70, "", "é\x00🙂", [], {}]
    data = {f"f{index}": value for index, value in enumerate([*values, nested(64)])}
    loaded = await store.slots.update_data(KEY, data)
    assert [(value, type(value)) for value in loaded.values()] == [
        (value, type(value)) for value in data.values()
    ]
    await store.slots.set_data(KEY, "t", (1, enum.StrEnum("E", "a").a))
    assert await store.slots.get_data(KEY, "t") == [1, "a"]


@pytest.mark.parametrize(
    "value",
    [{1}, b"x", float("nan"), [float("inf")], {1: 2}, datetime.now(UTC), "\ud800", object()],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.backends("memory")
async def test_what_json_would_alter_is_refused_whole(store, value):
    with pytest.raises(InvalidValueError, match="'bad'"):
        await store.slots.update_data(KEY, {"good": 1, "bad": value})
    assert await store.slots.is_empty()


async def test_a_model_is_read_back_typed(store):
    cart = Cart(items=["tea"], due=datetime.now(UTC), totalPrice=3)
    await store.slots.set_data(KEY, "cart", cart)
    assert await store.slots.get_data(KEY, "cart", Cart) == cart
    assert await store.slots.get_data(KEY, "other", Cart) is None
    with pytest.raises(InvalidValueError, match="Login"):
        await store.slots.get_data(KEY, "cart", Login)
    for lossy in (Login(password="hunter2"), Order(cart=Gift(note="dropped by pydantic"))):
        with pytest.raises(InvalidValueError, match="equal"):
            await store.slots.set_data(KEY, "lossy", lossy)


async def test_fields_keep_their_order(store):
    names = ["z", "state", "order", "a\nb", "100%0A", "", "birth"]
    for name in names:
        await store.slots.set_data(KEY, name, "x" * 100)
    await store.slots.set_data(KEY, "z", 1)
    assert list(await store.slots.get_all_data(KEY)) == names
    assert await store.slots.get_state(KEY) is None
    await store.slots.replace_data(KEY, dict.fromkeys(reversed(names)))
    assert list(await store.slots.get_all_data(KEY)) == names[::-1]


async def test_awkward_ids_stay_separate(store):
    keys = [*AWKWARD, StateKey(1, 2, bot_id=3), StateKey(1, 2, bot_id=4), StateKey("1:2")]
    for index, key in enumerate(keys):
        await store.slots.set_data(key, "n", index)
    assert [await store.slots.get_data(key, "n") for key in keys] == list(range(len(keys)))
    assert sorted([id async for id in store.slots.scan()]) == sorted(map(str, keys))


async def test_namespaces_do_not_see_each_other(backend):
    outer, inner = backend.open(), backend.open(namespace=backend.namespace + ":prod")
    await inner.slots.set_state(KEY, "inner")
    assert await inner.slots.get_state(KEY) == "inner"
    assert await outer.slots.get_state(KEY) is None
    assert await outer.slots.len() == 0


async def test_only_one_racer_makes_a_transition(store):
    moved = await asyncio.gather(*[store.slots.transition(KEY, None, f"s{n}") for n in range(20)])
    assert sum(moved) == 1
    assert await store.slots.get_state(KEY) == f"s{moved.index(True)}"


async def test_a_context_is_bound_to_its_key(store):
    slot = store.slots.context(KEY)
    await slot.set_state("a")
    assert await slot.transition("a", "b")
    await slot.replace_data({"x": 1, "y": 2})
    await slot.set_data("cart", Cart())
    await slot.delete_data("x")
    assert await slot.get_data("cart", Cart) == Cart()
    assert list(await slot.update_data({"z": 3})) == ["y", "cart", "z"]
    await slot.clear_data()
    assert (await slot.get_state(), await slot.get_all_data()) == ("b", {})
    await slot.clear_state()
    assert await store.slots.is_empty()


async def test_a_slot_expires_whole_and_is_no_longer_counted(backend):
    brief, lasting = backend.open(slot_ttl=0.2), backend.open()
    await brief.slots.set_state(KEY, "a")
    await brief.slots.set_state("kept", "a")
    await lasting.slots.set_data("kept", "x", 1)
    await asyncio.sleep(0.25)
    assert await brief.slots.get_state(KEY) is None
    assert await brief.slots.len() == 1
    await lasting.slots.clear_all("kept")
    await eventually(lambda: backend.keys() == [])


@pytest.mark.backends("redis7")
async def test_limits_are_refused_and_nothing_is_written(store):
    slots = store.slots
    with pytest.raises(TooLargeError, match="16 MiB"):
        await slots.set_data(KEY, "a", "x" * 2**24)
    with pytest.raises(TooLargeError, match="64 MiB"):
        await slots.update_data(KEY, dict.fromkeys("abcde", "x" * 15 * 2**20))
    with pytest.raises(TooLargeError, match="64 levels"):
        await slots.set_data(KEY, "a", nested(65))
    assert await slots.is_empty()
    await slots.set_state(KEY, "full")
    await slots.update_data(KEY, {str(n): n for n in range(10_000)})
    with pytest.raises(TooLargeError, match="10,000"):
        await slots.update_data(KEY, {"0": "changed", "one more": 1})
    assert await slots.get_all_data(KEY) == {str(n): n for n in range(10_000)}
    await slots.replace_data(KEY, {f"new{n}": n for n in range(10_000)})
    await slots.clear_data(KEY)
    assert await slots.get_all_data(KEY) == {}


async def test_an_operator_can_read_and_edit_a_slot(store, backend):
    await store.slots.set_state(KEY, "checkout")
    await store.slots.set_data(KEY, "teas", ["green"])
    key = backend.key("slot")
    assert key.endswith(b"}:slot:42:7")
    assert backend.redis(key).hmget(key, "state", "data:teas") == [b"checkout", b'["green"]']
    backend.redis(key).hdel(key, "data:teas")
    backend.redis(key).hset(key, "data:note", '"by hand"')
    assert await store.slots.get_all_data(KEY) == {"note": "by hand"}


async def test_a_damaged_slot_is_named_and_can_be_cleared(store, backend):
    await store.slots.set_data(KEY, "a", 1)
    key = backend.key("slot")
    for damage in (lambda r: r.hset(key, "data:a", "{secret"), lambda r: r.set(key, "secret")):
        damage(backend.redis(key))
        for call in (store.slots.get_all_data(KEY), store.turn(KEY).__aenter__()):
            with pytest.raises(CorruptDataError) as raised:
                await call
            assert key.decode() in str(raised.value)
            assert "secret" not in str(raised.value)
    await store.slots.clear_all(KEY)
    assert backend.keys() == []


async def test_memory_storage_is_private_and_shared_by_its_copies():
    storage, other = MemoryStorage(), MemoryStorage()
    await copy.copy(storage).set_state(KEY, "a")
    assert isinstance(storage, StateStorage)
    assert await storage.get_state(KEY) == "a"
    assert await other.is_empty()
    await storage.aclose()
    await other.aclose()


async def test_one_slot_in_any_partition_is_not_empty(store):
    for key in "abcd":
        await store.slots.set_state(key, "on")
        assert not await store.slots.is_empty()
        await store.slots.clear_all(key)


async def test_small_replaced_fields_keep_odd_characters(store):
    data = {text: text for text in ("", "\0", "\\u0000", '"', "\n%0A", "😀\u2028", "\x1f\x7f/")}
    await store.slots.replace_data(KEY, data)
    assert list((await store.slots.get_all_data(KEY)).items()) == list(data.items())
