"""Stores updates in a namespace that release 0.1.0 has used, or still does.

That release kept updates in a mailbox beside the FSM key. Only this needs the store's inner names.
"""

import asyncio
from dataclasses import replace

from redstore import StateKey, Store
from redstore.adapters.aiogram_keys import INBOX_SCOPE
from redstore.adapters.telegram.updates import Routed
from redstore.keys import encode_id


def is_old_mailbox(key: StateKey) -> bool:
    """Whether its updates belong in the mailbox of their FSM key now."""
    return key.scope == INBOX_SCOPE and key.user_id is not None


async def send(store: Store, update: Routed) -> bool:
    """Store it so that 0.1.0 cannot open it, which would take the FSM key twice and may drop it."""
    key, kind, body, interrupt = update
    id = body["update_id"]
    return (await store._send(key, body, id=id, interrupt=interrupt, kind=kind, version=2))[0]


async def send_behind_old(store: Store, update: Routed, old_kind: str) -> bool:
    """Like `send`, but the old mailbox's ids still count, and its updates go first."""
    old, transport = replace(update.mailbox, scope=INBOX_SCOPE), store._transport
    id = encode_id(old)
    partition, mailbox = transport.layout.partition(id), b"%b:%b" % (old_kind.encode(), id)
    seen, mail = (transport.layout.key(partition, n, mailbox) for n in (b"seen", b"mail"))
    taken, waiting = await asyncio.gather(
        transport.read(partition, b"ZSCORE", seen, b"%d" % update.body["update_id"]),
        transport.read(partition, b"ZCARD", mail),
    )
    if waiting and update.kind == old_kind and not update.interrupt:
        update = update._replace(mailbox=old)
    return not taken and await send(store, update)
