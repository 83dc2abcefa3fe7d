"""Carries letters from the partition that committed them to the one that they are for."""

import logging
from hashlib import sha1

from pydantic_core import to_json

from redstore import codec
from redstore.actors.letters import Letter
from redstore.errors import RedstoreError
from redstore.keys import show
from redstore.wire import Script, Wire

SEND = Script("actors/send")
_READ = Script("actors/read_outbox")
_RELAYED = Script("actors/relayed")

log = logging.getLogger("redstore")


def dump_entry(letter: Letter) -> bytes:
    """A letter as it waits in an outbox. It is deduplicated, so relaying twice is harmless."""
    mode = letter.mode if b"u" in letter.mode else b"u" + letter.mode
    header = to_json([letter.name, letter.delay_micros, mode, letter.user, letter.reply])
    return header + b"\n" + letter.envelope


def load_entry(kind: bytes, id: bytes, entry: bytes, key: bytes) -> Letter:
    """Undo `dump_entry`, for an entry of the list `key`."""
    header, _, envelope = entry.partition(b"\n")
    try:
        name, *rest = (part.encode() for part in codec.load_json(header, key))
        return Letter(kind, id, name, envelope, *rest)
    except (TypeError, ValueError, AttributeError):
        raise codec.corrupt(key, "holds an item that is not a letter") from None


async def relay(wire: Wire, partition: int, kind: bytes, id: bytes) -> None:
    """Deliver, in order, what a partition holds for one mailbox. Failing that, a worker will."""
    key = wire.layout.key(partition, b"outbox", kind + b":" + id)
    try:
        left = 1
        while left:
            entries = await wire.run_in(partition, _READ, kind, id)
            letters = [load_entry(kind, id, entry, key) for entry in entries]
            if letters:
                await wire.run(SEND, id, *[part for letter in letters for part in letter])
            user = max((letter.user for letter in letters), default=b"")
            digests = [sha1(entry, usedforsecurity=False).hexdigest() for entry in entries]
            left = await wire.run_in(partition, _RELAYED, kind, id, user, *digests)
    except RedstoreError as error:
        log.warning("Mail for %s stays in its outbox for now: %s", show(id), error)
