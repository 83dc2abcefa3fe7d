"""The mailbox job that runs a memory's upkeep."""

import asyncio
from hashlib import blake2b

from redstore.limits import ID_BYTES
from redstore.mailboxes import message
from redstore.mailboxes.mailboxes import deliver
from redstore.memory.storage.repository import Repository

KIND = "memory-upkeep"


def _key(repository: Repository) -> bytes:
    """The conversation to whose mailbox the job goes."""
    key = b"memory:" + repository.id
    return key if len(key) <= ID_BYTES else b"memory:" + blake2b(key).hexdigest().encode()


def pending(repository: Repository) -> asyncio.Future[int]:
    """How many jobs wait or run."""
    layout, key = repository.transport.layout, _key(repository)
    partition = layout.partition(key)
    mail = layout.key(partition, b"mail", b"%b:%b" % (KIND.encode(), key))
    return repository.transport.read(partition, "ZCARD", mail)


async def enqueue(repository: Repository) -> None:
    """The job is a timer due at once: it replaces one that waits, and follows one that runs."""
    payload = {"user_id": repository.user_id, "scope": repository.scope}
    key = _key(repository).decode()
    timer = message.timer(key, "upkeep", KIND.encode(), payload, 0, user=repository.user)
    await deliver(repository.transport, timer)
