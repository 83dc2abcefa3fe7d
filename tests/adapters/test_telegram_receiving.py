"""Polling and the webhooks, with each library."""

import asyncio
import json
from contextlib import AsyncExitStack, suppress

import pytest

pytest.importorskip("aiogram")
pytest.importorskip("telegram")
pytest.importorskip("starlette")

import httpx
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from starlette.applications import Starlette

from redstore import ConfigurationError, StateKey, UnavailableError
from redstore.limits import MAILBOX_MESSAGES
from tests.adapters.botapi import BotApi, body, refusal
from tests.adapters.test_telegram_fleet import aiogram_inbox, ptb_inbox
from tests.support.waiting import eventually

HEADERS = {"X-Telegram-Bot-Api-Secret-Token": "s3cret"}
each_library = pytest.mark.parametrize("open_inbox", [aiogram_inbox, ptb_inbox])


async def cancel(task):
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


async def away(*args, **kwargs):
    raise UnavailableError("Redis is away.")


@each_library
@pytest.mark.backends("redis7")
async def test_one_process_polls_and_confirms_only_what_is_stored(backend, open_inbox, caplog):
    stores = backend.open(), backend.open()
    async with BotApi() as api, AsyncExitStack() as stack:
        first, second = [await stack.enter_async_context(open_inbox(s, api.url)) for s in stores]
        first._send = away
        polling = asyncio.create_task(first.poll())
        await eventually(lambda: api.accepted("getUpdates"))
        stack.push_async_callback(cancel, asyncio.create_task(second.poll()))
        api.offer({"update_id": 1, "message": {"date": "never"}}, body("/start", 2), body("Ada", 3))
        await eventually(lambda: caplog.text.count("Redis is away") >= 2)
        assert (len(api.unconfirmed), api.conflicts) == (3, 0)

        failures = [refusal(502)]
        api.refuse = lambda call: failures.pop() if failures else None
        await cancel(polling)
        await eventually(lambda: not api.unconfirmed)
        await first.worker().run_until_idle()
    assert api.texts(42) == ["What is your name?", "Which tea do you like?"]
    assert len(await stores[0].dead_letters.list()) == 1
    assert "1:test" not in "".join(r.getMessage() for r in caplog.records if r.name == "redstore")


@each_library
@pytest.mark.backends("memory")
async def test_polling_with_a_refused_token_ends(store, open_inbox):
    async with BotApi() as api, open_inbox(store, api.url) as inbox:
        api.refuse = lambda call: refusal(401, "Unauthorized")
        with pytest.raises(ConfigurationError, match="refuses the token"):
            await inbox.poll()


@pytest.mark.parametrize("server", ["asgi", "aiohttp"])
async def test_a_webhook_answers_200_only_for_an_update_that_it_stored(backend, store, server):
    async with BotApi() as api, aiogram_inbox(store, api.url) as inbox, AsyncExitStack() as stack:
        with pytest.raises(ConfigurationError, match="secret_token"):
            inbox.webhook(secret_token="")
        if server == "asgi":
            app = Starlette()
            app.add_route("/hook", inbox.webhook(secret_token="s3cret"))
            client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")
        else:
            app = web.Application()
            app.router.add_route("*", "/hook", inbox.aiohttp_handler(secret_token="s3cret"))
            client = TestClient(TestServer(app))
        await stack.enter_async_context(client)

        async def status(text, headers=HEADERS, method="POST"):
            if server == "asgi":
                return (
                    await client.request(method, "/hook", content=text, headers=headers)
                ).status_code
            return (await client.request(method, "/hook", data=text, headers=headers)).status

        update = json.dumps(body("/start"))
        assert await status(update, {}) == 401
        assert await status(update, dict.fromkeys(HEADERS, "s3cre")) == 401
        assert await status(update, method="PUT") == 405
        assert await status(update + " " * 2**20) == 413
        assert [await status(bad) for bad in ("", "[]", "{}", "[" * 100_000)] == [400] * 4
        inbox._send = away
        assert await status(update) == 503
        del inbox._send
        assert backend.keys() == []
        assert [await status(update), await status(update)] == [200, 200]
        await inbox.worker().run_until_idle()
    assert api.texts(42) == ["What is your name?"]


@each_library
@pytest.mark.backends("redis7")
async def test_a_full_mailbox_holds_up_no_other_chat_and_loses_nothing(store, open_inbox):
    async with BotApi() as api, open_inbox(store, api.url) as inbox:
        flooded = StateKey(42, 7, bot_id=1)
        await store.pause(flooded, kind=inbox.kind)
        await store.send_many([(flooded, 0)] * MAILBOX_MESSAGES, kind=inbox.kind)
        api.offer(body("/start", 1), body("/start", 2, chat=8, user=8))
        polling = asyncio.create_task(inbox.poll())
        await eventually(lambda: not api.unconfirmed)
        await cancel(polling)
        await inbox.worker().run_until_idle()
        assert (api.texts(42), api.texts(8)) == ([], ["What is your name?"])

        await store.mail.purge(kind=inbox.kind)
        await store.resume(flooded, kind=inbox.kind)
        [letter] = await store.dead_letters.list()
        await store.dead_letters.retry(letter.id)
        await inbox.worker().run_until_idle()
    assert api.texts(42) == ["What is your name?"]
