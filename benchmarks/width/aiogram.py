"""Each call of the aiogram adapter, beside RedisStorage."""

from itertools import count

from aiogram import Bot, Dispatcher
from aiogram.fsm.storage.base import StorageKey
from aiogram.fsm.storage.redis import RedisStorage

from benchmarks.harness import main
from benchmarks.samples import TEXT, scaled_data
from benchmarks.width.sweep import bare, settings, time_pairs
from redstore import Store
from redstore.adapters.aiogram import Inbox, RedstoreStorage


def operations(storage, keys, data):
    isolation = storage.create_isolation()

    async def lock(k):
        async with isolation.lock(keys[k]):
            pass

    return {
        "set_state": lambda k: storage.set_state(keys[k], "Form:address"),
        "get_state": lambda k: storage.get_state(keys[k]),
        "set_data": lambda k: storage.set_data(keys[k], data),
        "get_data": lambda k: storage.get_data(keys[k]),
        "get_value": lambda k: storage.get_value(keys[k], "cart"),
        "update_data": lambda k: storage.update_data(keys[k], {"count": 1}),
        "isolation": lock,
    }


async def sweep(bench, setting):
    keys = {key: StorageKey(1, chat, chat) for chat, key in enumerate(setting.keys, 1)}
    data, text, ids = scaled_data(setting.scale), TEXT * setting.scale, count()
    async with (
        Store.from_url(setting.url, namespace=setting.name) as store,
        setting.client() as client,
    ):
        ours = operations(RedstoreStorage(store), keys, data)
        theirs = operations(RedisStorage(client), keys, data)
        pairs = {f"aiogram {name}": (ours[name], theirs[name]) for name in ours}
        inbox = Inbox(store, Dispatcher(), Bot("1:benchmark"))

        def put(k):
            chat = {"id": keys[k].chat_id, "type": "private"}
            message = {"message_id": 1, "date": 1, "chat": chat, "text": text}
            return inbox.put({"update_id": next(ids), "message": message})

        def trips(k):
            return [("SET", f"{k}seen", 1, "NX"), ("XADD", f"{k}mail", "*", "update", text)]

        pairs["aiogram Inbox.put"] = put, bare(client, trips)
        await time_pairs(bench, setting, pairs)


async def run(bench):
    for setting in settings(bench):
        await sweep(bench, setting)


if __name__ == "__main__":
    main(run)
