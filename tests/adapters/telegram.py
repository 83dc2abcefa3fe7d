"""A Telegram that needs no network."""

from aiogram import Bot, Dispatcher
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.types import Update


class Recorder(AiohttpSession):
    def __init__(self):
        super().__init__()
        self.sent = []

    async def make_request(self, bot, method, timeout=None):
        self.sent.append(method)


_SHARED = Recorder()


def new_bot(id=1):
    _SHARED.sent.clear()  # A new session would load the certificates again.
    return Bot(f"{id}:test", _SHARED)


def dispatcher_on(storage, **options):
    return Dispatcher(storage=storage, events_isolation=storage.create_isolation(), **options)


def person(id):
    return {"id": id, "is_bot": False, "first_name": "A"}


def body(text, update_id=1, chat=42, user=7):
    message = {"message_id": 1, "date": 1700000000, "chat": {"id": chat, "type": "group"}}
    return {"update_id": update_id, "message": {**message, "from": person(user), "text": text}}


def update(*args, **kwargs):
    return Update.model_validate(body(*args, **kwargs))
