import asyncio

import pytest

pytest.importorskip("aiogram")

from aiogram.fsm.strategy import FSMStrategy
from aiogram.types import Update

from redstore import InvalidValueError
from redstore.adapters.aiogram import Inbox, RedstoreStorage, state_key
from tests.adapters.botapi import body, person
from tests.adapters.telegram import dispatcher_on, new_bot, update


def absent(default):
    return None


def inbox_on(store, bot_id=1, **options):
    return Inbox(store, dispatcher_on(RedstoreStorage(store), **options), new_bot(bot_id))


async def test_updates_are_handled_once_and_in_order_by_other_workers(backend):
    webhook = inbox_on(backend.open(), fsm_strategy=FSMStrategy.CHAT)
    new = [await webhook.put(body(str(n), n, user=n % 3 + 1)) for n in (*range(1, 11), 4)]
    assert new == [True] * 10 + [False]
    await webhook.store.aclose()

    async def handle(message, state):
        await state.update_data(heard=[*await state.get_value("heard", []), int(message.text)])

    inboxes = [inbox_on(backend.open(), fsm_strategy=FSMStrategy.CHAT) for _ in range(2)]
    for inbox in inboxes:
        inbox.dispatcher.message.register(handle)
    await asyncio.gather(*[inbox.worker().run_until_idle() for inbox in inboxes])
    context = inbox.dispatcher.fsm.get_context(inbox.bot, 42, 42)
    assert await context.get_data() == {"heard": [*range(1, 11)]}


@pytest.mark.backends("memory")
@pytest.mark.parametrize("strategy", FSMStrategy)
async def test_an_update_is_a_turn_on_its_fsm_key(store, strategy):
    inbox, same = inbox_on(store, fsm_strategy=strategy), []

    @inbox.dispatcher.message()
    async def compare(message, state, turn):
        same.append(turn.key == state_key(state.key))

    extras = [{}, {"message_thread_id": 3}, {"message_thread_id": 3, "is_topic_message": True}]
    for number, extra in enumerate(extras):
        await inbox.put(body("hi", number, **extra))
    await inbox.worker().run_until_idle()
    assert same == [True] * 3


async def test_a_method_that_a_handler_returns_is_sent(store):
    inbox = inbox_on(store)

    @inbox.dispatcher.message()
    async def handle(message):
        return message.answer("pong")

    await inbox.put(update("ping"))
    await inbox.worker().run_until_idle()
    assert [(each.chat_id, each.text) for each in inbox.bot.session.sent] == [(42, "pong")]


async def test_any_update_arrives_as_it_was_put(store):
    preview = {"message": {**body("see")["message"], "link_preview_options": {"url": "x"}}}
    inline = {"inline_query": {"id": "1", "from": person(7), "query": "tea", "offset": ""}}
    post = {"channel_post": {"message_id": 1, "date": 1, "chat": {"id": -5, "type": "channel"}}}
    gone = {"chat": {"id": 42, "type": "group"}, "message_id": 1, "date": 0}
    press = {
        "callback_query": {"id": "1", "from": person(7), "chat_instance": "1", "message": gone}
    }
    bodies = [preview, inline, post, press, {"unknown_to_aiogram": {"a": 1}}]
    updates = [Update.model_validate({"update_id": n, **each}) for n, each in enumerate(bodies)]
    inbox, arrived = inbox_on(store), {}

    @inbox.dispatcher.update.outer_middleware()
    async def note(handler, event, data):
        arrived[event.update_id] = event

    for each in updates:
        await inbox.put(each)
    await inbox.worker().run_until_idle()
    for number, each in enumerate(updates):
        assert arrived[number].model_dump_json(fallback=absent) == each.model_dump_json(
            fallback=absent
        )
    assert type(arrived[3].callback_query.message) is type(updates[3].callback_query.message)


async def test_two_bots_keep_their_updates_apart(store):
    heard = []
    inboxes = [inbox_on(store, bot_id) for bot_id in (1, 2)]

    async def handle(message, bot):
        heard.append((bot.id, message.text))

    for inbox in inboxes:
        inbox.dispatcher.message.register(handle)
        assert await inbox.put(body(f"for {inbox.bot.id}"))
    await inboxes[1].worker().run_until_idle()
    assert heard == [(2, "for 2")]


async def test_a_failing_update_is_tried_again_then_set_aside(store):
    inbox, heard = inbox_on(store), []

    @inbox.dispatcher.message()
    async def handle(message):
        heard.append(message.text)
        if message.text == "bad":
            raise ConnectionError

    await inbox.put(body("bad", 1))
    await inbox.put(body("good", 2))
    await inbox.worker(max_attempts=2, backoff=0).run_until_idle()
    assert heard == ["bad", "bad", "good"]
    assert len(await store.dead_letters.list()) == 1


async def test_a_body_that_is_no_update_is_refused_without_quoting_it(backend, store):
    for bad in ({"message": {"text": "private"}}, "private"):
        with pytest.raises(InvalidValueError) as raised:
            await inbox_on(store).put(bad)
        assert "private" not in str(raised.value)
    assert backend.keys() == []


async def test_erasing_a_user_removes_waiting_updates(backend, store):
    await inbox_on(store).put(body("private"))
    await store.erase_user(7)
    assert b"private" not in backend.everything()
