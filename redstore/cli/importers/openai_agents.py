"""Copies the keys of the Agents SDK's RedisSession into sessions."""

import asyncio
import json
from datetime import UTC, datetime

from redstore import InvalidValueError, Message, Store, codec
from redstore.cli.importers.copier import Copier, ImportReport
from redstore.cli.importers.source import open_source
from redstore.keys import encode_id, user_of
from redstore.sessions.messages import pack_all
from redstore.sessions.openai import item_fields
from redstore.sessions.session import dump_user

_SUFFIX = b":messages"


def _moment(seconds: bytes | None) -> datetime:
    try:
        return datetime.fromtimestamp(int(seconds or b""), UTC)
    except (ValueError, OverflowError, OSError):  # The SDK reads a session without its hash too.
        return datetime.now(UTC)


async def import_openai_agents(
    store: Store,
    source: str,
    *,
    prefix: str = "agents:session",
    agent_id: str = "default",
    dry_run: bool = False,
) -> ImportReport:
    """Copy each session that the store lacks from the Redis at the URL `source`, with its TTL.

    `prefix` is RedisSession's `key_prefix`. The sessions will belong to `agent_id`.
    """
    agent = encode_id(agent_id, "agent_id")
    copier = Copier(store, "session", dry_run=dry_run)

    async with open_source(source, prefix + ":") as old:

        async def copy(name: bytes) -> None:
            # The hash of a session whose id ends in ":messages" has such a name too.
            if await old.read("TYPE", name) != b"list":
                return
            head = name.removesuffix(_SUFFIX)
            try:
                id = encode_id(head[len(prefix.encode()) + 1 :].decode(), "session_id")
            except UnicodeDecodeError:
                raise InvalidValueError("Its name is not UTF-8.") from None
            stored, times = await asyncio.gather(
                old.read("LRANGE", name, 0, -1), old.read("HMGET", head, "created_at", "updated_at")
            )
            created, updated = map(_moment, times or (None, None))
            packed = []
            for position, raw in enumerate(stored):
                try:
                    item = json.loads(raw)
                except (ValueError, RecursionError):
                    item = None
                if isinstance(item, dict):
                    packed += pack_all([Message(**item_fields(item), created_at=updated)])
                else:  # The SDK passes over it too.
                    copier.skip(name, f"Item {position} is no JSON object, and was left out.")
            if packed and (ttl := await old.ttl(name)) is not None:
                moments = (codec.dump_time(each, "A time") for each in (created, updated))
                user = dump_user(user_of(id.decode()))
                await copier.write(id, stored, agent, ttl, *moments, *user, *packed)

        await copier.run((name for name in old.keys if name.endswith(_SUFFIX)), copy)
    return copier.report
