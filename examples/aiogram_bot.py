"""A sign-up form behind a durable inbox: `python examples/aiogram_bot.py [URL]`.

It needs no token or network: the updates are made up, and the bot's answers are printed.
"""

import asyncio
import sys

from aiogram import Bot, Dispatcher, Router
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.filters import CommandStart
from aiogram.fsm.context import FSMContext
from aiogram.fsm.state import State, StatesGroup
from aiogram.types import Message

from redstore import Store
from redstore.adapters.aiogram import Inbox, RedstoreStorage

form = Router()


class Form(StatesGroup):
    name = State()
    tea = State()


@form.message(CommandStart())
async def start(message: Message, state: FSMContext) -> None:
    await state.set_state(Form.name)
    await message.answer("What is your name?")


@form.message(Form.name)
async def take_name(message: Message, state: FSMContext) -> None:
    await state.update_data(name=message.text)
    await state.set_state(Form.tea)
    await message.answer("Which tea do you like?")


@form.message(Form.tea)
async def take_tea(message: Message, state: FSMContext) -> None:
    name = await state.get_value("name")
    await state.clear()
    await message.answer(f"One {message.text} for {name}.")


class PrintingSession(AiohttpSession):
    """Stands in for Telegram."""

    async def make_request(self, bot, method, timeout=None):
        print("bot:", method.text)


def webhook_body(update_id: int, text: str) -> dict:
    sender = {"id": 7, "is_bot": False, "first_name": "A"}
    message = {"message_id": update_id, "date": 1, "chat": {"id": 7, "type": "private"}}
    return {"update_id": update_id, "message": {**message, "from": sender, "text": text}}


async def main(url: str = "memory://") -> None:
    async with Store.from_url(url, namespace="aiogram-example") as store:
        storage = RedstoreStorage(store)
        dispatcher = Dispatcher(storage=storage, events_isolation=storage.create_isolation())
        dispatcher.include_router(form)
        inbox = Inbox(store, dispatcher, Bot("1:example", PrintingSession()))

        # The webhook's part. Telegram sends an update again if it gets no answer in time.
        first = int(asyncio.get_running_loop().time() * 1000)
        for number, text in ((0, "/start"), (1, "Ada"), (1, "Ada"), (2, "oolong")):
            await inbox.put(webhook_body(first + number, text))

        # A worker's part, in any process. A real one calls `run()`.
        await inbox.worker().run_until_idle()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
