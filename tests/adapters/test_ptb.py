import asyncio
import enum
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

pytest.importorskip("telegram")
pytest.importorskip("aiohttp")

from telegram import Update
from telegram.ext import (
    Application,
    CommandHandler,
    ConversationHandler,
    DictPersistence,
    MessageHandler,
    PersistenceInput,
    PreCheckoutQueryHandler,
    filters,
)
from telegram.request import HTTPXRequest

from examples import ptb_bot
from redstore import ConfigurationError
from redstore.adapters.ptb import Inbox
from redstore.testing import advance_time
from tests.adapters.botapi import BotApi, body, pre_checkout, refusal, refuse_once
from tests.support.waiting import eventually

END = ConversationHandler.END
_ids = count(1)


class Step(enum.Enum):
    OUTER = 1
    INNER = 2


@pytest.fixture
async def api():
    async with BotApi() as api:
        yield api


@pytest.fixture
async def start(backend, api):
    """Starts an application with some handlers, as a new process would."""
    async with AsyncExitStack() as stack:

        async def start(*handlers, persistence=None):
            request = HTTPXRequest(httpx_kwargs={"verify": False})  # Certificates load slowly.
            builder = Application.builder().token("1:test").base_url(f"{api.url}/bot")
            builder.request(request).get_updates_request(request).persistence(persistence)
            application = builder.build()
            inbox = Inbox(backend.open(), application)
            application.add_handlers(handlers)
            await stack.enter_async_context(application)
            return inbox

        yield start


async def say(inbox, *texts, chat=7, user=7):
    for text in texts:
        await inbox.put(body(text, next(_ids), chat, user))
    await inbox.worker(backoff=0).run_until_idle()


def reply(text, state=None):
    async def callback(update, context):
        await update.message.reply_text(text)
        return state

    return callback


def on_text(callback, **options):
    return MessageHandler(filters.TEXT & ~filters.COMMAND, callback, **options)


async def test_the_example_runs(capsys):
    await ptb_bot.main()
    assert capsys.readouterr().out.splitlines()[-1] == "bot: One oolong for Ada."


@pytest.mark.parametrize("chat", [7, -50])
async def test_a_form_goes_from_worker_to_worker_and_survives_a_502(start, api, store, chat):
    refuse_once(api, "One oolong for Ada.", 502)
    for text in ("/start", "Ada", "oolong"):
        inbox = await start(ptb_bot.form())
        inbox.application.add_error_handler(reply("sorry"))
        await say(inbox, text, chat=chat)
    assert api.texts(chat) == [
        "What is your name?",
        "Which tea do you like?",
        "One oolong for Ada.",
    ]
    assert await store.slots.is_empty()


async def test_data_follows_its_user_and_its_chat_through_concurrent_workers(backend, start, api):
    async def tally(update, context):
        mine, ours = context.user_data.get("count", 0), context.chat_data.get("count", 0)
        await asyncio.sleep(0)
        context.user_data["count"], context.chat_data["count"] = mine + 1, ours + 1
        context.user_data["note"] = f"private {update.effective_user.id}"

    async def show(update, context):
        await update.message.reply_text(
            f"{context.user_data['count']} {context.chat_data['count']}"
        )

    inboxes = [await start(on_text(tally, block=False), CommandHandler("show", show)) for _ in "ab"]
    places = [(-1, 7), (-2, 7), (7, 7), (-1, 8), (-1, 9)]
    await asyncio.gather(
        *[
            say(inboxes[n % 2], "a", "b", chat=chat, user=user)
            for n, (chat, user) in enumerate(places)
        ]
    )
    await say(inboxes[0], "/show", chat=-1)
    assert api.texts(-1) == ["6 6"]
    await inboxes[0].store.erase_user(7)
    assert b"private 7" not in backend.everything()
    assert b"private 8" in backend.everything()


async def test_common_values_come_back_as_they_were_and_others_are_refused(start, store):
    now, seen = datetime.now(UTC), []
    values = {7: {1: (2, [3])}, "7": {"$set": {4}}, (1, "a"): [now, now.date(), timedelta(1, 2)]}

    async def keep(update, context):
        seen.append(dict(context.user_data))
        context.user_data.update(values)
        if update.message.text == "object":
            context.user_data["last"] = update.message
        if update.message.text == "drop":
            context.application.drop_user_data(7)

    await say(await start(on_text(keep)), "a", "object", "drop", "b")
    assert seen == [{}, values, values, {}]
    (letter,) = await store.dead_letters.list()
    assert "'user_data.last' holds a Message" in letter.error


async def test_nested_conversations_keep_any_states(start, api):
    def handlers():
        deep = object()
        inner = ConversationHandler(
            [CommandHandler("in", reply("in", Step.INNER))],
            {Step.INNER: [on_text(reply("deep", deep))], deep: [on_text(reply("out", END))]},
            [],
            map_to_parent={END: Step.OUTER},
            name="inner",
            persistent=True,
        )
        states = {Step.OUTER: [inner, on_text(reply("done", END))]}
        entry = [CommandHandler("start", reply("start", Step.OUTER))]
        return ConversationHandler(entry, states, [], name="outer", persistent=True)

    only_bot_data = PersistenceInput(user_data=False, chat_data=False)
    for text in ("/start", "/in", "a", "b", "c", "ignored"):
        inbox = await start(handlers(), persistence=DictPersistence(only_bot_data))
        await say(inbox, text)
    assert api.texts(7) == ["start", "in", "deep", "out", "done"]
    with pytest.raises(ConfigurationError, match="persistence"):
        await start(persistence=DictPersistence())


@pytest.mark.backends("memory")
async def test_a_timeout_survives_a_restart_and_counts_from_the_last_update(start, api, store):
    async def too_late(update, context):
        await update.message.reply_text(f"too late after {update.message.text}")

    def handler():
        states = {1: [on_text(reply("more?"))], ConversationHandler.TIMEOUT: [on_text(too_late)]}
        entry = [CommandHandler("start", reply("hello", 1))]
        return ConversationHandler(entry, states, [], per_user=False, conversation_timeout=60)

    await say(await start(handler()), "/start", "a", chat=-50)
    inbox = await start(handler())
    await advance_time(store, 40)
    await say(inbox, "b", chat=-50, user=8)
    await advance_time(store, 40)
    await say(inbox)
    assert api.texts(-50) == ["hello", "more?", "more?"]
    await advance_time(store, 20)
    await say(inbox)
    await say(inbox, "ignored", chat=-50)
    assert api.texts(-50)[3:] == ["too late after b"]


@pytest.mark.backends("memory")
async def test_only_what_can_pass_is_retried(start, api, store):
    inbox = await start(on_text(reply("pong")))
    for status in (400, 403, 413):
        api.refuse = lambda call, status=status: refusal(status, "Request Entity Too Large")
        await say(inbox, "ping")
    assert [letter.attempts for letter in await store.dead_letters.list()] == [1, 1, 1]
    refuse_once(api, "pong", 429, retry_after=15)
    await say(inbox, "ping")
    assert api.texts(7) == []
    await advance_time(store, 15)
    await say(inbox)
    assert api.texts(7) == ["pong"]


async def test_a_timer_has_the_data_and_code_outside_an_update_is_told_so(start, api):
    async def remind_me(update, context):
        context.user_data["tea"] = update.message.text
        inbox.turn.set_timer("remind", 0, update.effective_chat.id)

    inbox = await start(on_text(remind_me))

    @inbox.timer("remind")
    async def remind(context, chat_id):
        await context.bot.send_message(chat_id, context.user_data["tea"])

    await inbox.put(Update.de_json(body("oolong", chat=-50)))
    await say(inbox)
    assert api.texts(-50) == ["oolong"]
    with pytest.raises(ConfigurationError, match="set_timer"):
        inbox.application.user_data[7]


async def test_a_payment_is_answered_behind_a_slow_handler_and_both_keep_their_data(start, api):
    async def slow(update, context):
        await update.message.reply_text(str(sorted(context.user_data)))
        context.user_data[update.message.text] = True
        if update.message.text == "slow":
            await inbox.put(pre_checkout(next(_ids)))
            await eventually(lambda: api.accepted("answerPreCheckoutQuery"))

    async def approve(update, context):
        await update.pre_checkout_query.answer(ok=context.user_data["cart"])
        context.user_data["paid"] = True

    inbox = await start(on_text(slow), PreCheckoutQueryHandler(approve))
    await say(inbox, "cart", "slow")
    await say(inbox, "last")
    assert api.texts(7)[-1] == "['cart', 'paid', 'slow']"


@pytest.mark.parametrize("chat", [7, -50])
async def test_a_job_has_the_data_of_its_user_and_its_chat(start, api, chat):
    pytest.importorskip("apscheduler")

    async def brew(context):
        context.chat_data["pot"] = context.user_data["tea"]
        await context.bot.send_message(context.job.chat_id, "ready")

    async def order(update, context):
        context.job_queue.run_once(brew, 0, chat_id=chat, user_id=7)
        await update.message.reply_text("brewing")
        context.user_data["tea"] = update.message.text

    async def pour(update, context):
        await update.message.reply_text(context.chat_data["pot"])

    first = await start(on_text(order))
    inbox = Inbox(first.store, first.application)  # It takes the place of the first.
    await inbox.application.job_queue.start()
    await say(inbox, "oolong", chat=chat)
    await eventually(lambda: "ready" in api.texts(chat))
    await say(await start(on_text(pour)), "pour", chat=chat)
    await inbox.application.job_queue.stop()
    assert api.texts(chat) == ["brewing", "ready", "oolong"]


async def test_a_second_inbox_on_an_application_hides_no_error(start):
    async def broken(update, context):
        raise ValueError

    first = await start(on_text(broken))
    await say(first, "one")
    await say(Inbox(first.store, first.application), "two")
    assert len(await first.store.dead_letters.list()) == 2
