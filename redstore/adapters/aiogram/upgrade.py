"""Stores updates in a namespace that release 0.1.0 has used, or still does.

That release kept updates in a mailbox beside the FSM key. Only this needs the store's inner names.
"""

from dataclasses import replace

from redstore import StateKey, Store
from redstore.adapters.aiogram_keys import INBOX_SCOPE
from redstore.adapters.telegram.updates import Routed
from redstore.keys import encode_id
from redstore.mailboxes.mailboxes import deliver
from redstore.mailboxes.message import Delivery
from redstore.transport import Script

_PUT = Script("aiogram/put")


def is_old_mailbox(key: StateKey) -> bool:
    """Whether its updates belong in the mailbox of their FSM key now."""
    return key.scope == INBOX_SCOPE and key.user_id is not None


def _delivery(store: Store, update: Routed) -> Delivery:
    """One that 0.1.0 cannot open. Its worker would take the FSM key twice, and could drop it."""
    key, kind, body, interrupt = update
    return store._message(key, body, kind, id=body["update_id"], interrupt=interrupt, version=2)


async def send(store: Store, update: Routed) -> bool:
    """Store an update. Returns False for a duplicate."""
    return await deliver(store._transport, _delivery(store, update))


async def send_behind_old(store: Store, update: Routed, old_kind: str) -> bool:
    """Like `send`, but the old mailbox's ids still count, and its updates go first."""
    transport, delivery = store._transport, _delivery(store, update)
    old = replace(update.mailbox, scope=INBOX_SCOPE)
    id, passes = encode_id(old), update.interrupt or update.kind != old_kind
    near = transport.layout.partition(id) == transport.layout.partition(delivery.id)
    arguments = old_kind, update.body["update_id"], int(passes), *(delivery if near else ())
    reply: bytes = await transport.run(_PUT, id, *arguments)
    if reply == b"behind":
        return await send(store, update._replace(mailbox=old))
    return await deliver(transport, delivery) if reply == b"clear" else reply == b"1"
