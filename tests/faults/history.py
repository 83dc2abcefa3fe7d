"""Compares what the clients were told with what is stored."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass

LOGS = ("count", "chain", "append", "mail", "sink")


@dataclass
class Call:
    """One operation. Its outcome stays "unknown" if it was cancelled or its process was killed."""

    kind: str
    key: str
    outcome: str = "unknown"
    result: object = None
    error: str | None = None
    detail: str = ""


@dataclass
class Stored:
    """The messages and the slot under each key, and the `gate` operations that are stored."""

    logs: dict
    slots: dict
    gates: set

    @classmethod
    async def read(cls, store, chats):
        async def load(key):
            slot = await store.slots.get_state(key), await store.slots.get_all_data(key)
            return await store.sessions.load_messages(key) or [], slot

        keys = [f"{kind}-{chat}" for kind in LOGS for chat in range(chats)]
        logs, slots = zip(*await asyncio.gather(*map(load, keys)), strict=True)
        gates = {id[5:] async for id in store.slots.scan() if id.startswith("gate-")}
        return cls(dict(zip(keys, logs, strict=True)), dict(zip(keys, slots, strict=True)), gates)


def violations(calls, stored, expendable=frozenset()):
    """Every broken promise, as text that starts with its kind.

    `expendable` names the operations that a failover without `replicas` was free to lose.
    """
    found = []
    places = defaultdict(list)
    forwarded = Counter()
    turns = {
        message.content: (key, place)
        for key, messages in stored.logs.items()
        if key.startswith("mail")
        for place, message in enumerate(messages)
        if message.content not in expendable
    }
    for key, messages in stored.logs.items():
        ops = [message.content for message in messages[::2]]
        found += _check_record(key, ops, messages, stored.slots[key])
        if key.startswith("sink"):
            forwarded.update(ops)
            found += _check_order(key, [turns[op] for op in ops if op in turns])
        else:
            steps = [op.rpartition(".") for op in ops if calls[op].outcome == "ok"]
            found += _check_order(key, [(task, int(step)) for task, _, step in steps])
            for place, op in enumerate(ops, 1):
                places[op].append((key, place))
    for op in stored.gates:
        places[op].append((calls[op].key, 1))
    for op, call in calls.items():
        found += _check_call(op, call, places[op], excused=op in expendable)
        handled = len(places[op]) if call.kind == "mail" else 0
        if forwarded[op] > 1:
            found.append(f"doubled: {op} was forwarded {forwarded[op]} times")
        elif forwarded[op] != handled and op not in expendable:
            found.append(f"torn: {op} was handled {handled} times, and forwarded {forwarded[op]}")
    return found


def _check_record(key, ops, messages, slot):
    whole = [(role, op) for op in ops for role in ("user", "assistant")]
    if [(message.role, message.content) for message in messages] != whole:
        yield f"torn: the messages of {key} are not in pairs"
    if key.startswith("chain"):
        for before, message in zip([None, *ops], messages[::2], strict=False):
            if message.metadata["after"] != before:
                yield f"stale: {message.content} did not see {before} on {key}"
    elif not key.startswith("append"):
        expected = (f"after {ops[-1]}", {"count": len(ops), "last": ops[-1]}) if ops else (None, {})
        if slot != expected:
            yield f"torn: {key} is {slot}, and its history says {expected}"


def _check_order(key, arrivals):
    """What came from one source, a task or an actor, is in the order in which it was sent."""
    latest = {}
    for source, number in arrivals:
        if number < latest.get(source, 0):
            yield f"disordered: number {number} of {source} follows {latest[source]} on {key}"
        latest[source] = number


def _check_call(op, call, places, *, excused):
    if len(places) > 1:
        yield f"doubled: {op} is at {places}"
    if places and (call.outcome == "refused" or places[0][0] != call.key):
        yield f"phantom: {op} is at {places} after {call}"
    if call.outcome != "ok":
        return
    if call.kind == "read":
        if not call.result:
            yield f"torn: {op} read half of a write"
    elif not places:
        if not excused:
            yield f"lost: {op} was acknowledged on {call.key}"
    elif call.result != {"count": places[0][1], "gate": True, "mail": True}.get(call.kind):
        yield f"untrue: {op} returned {call.result} and is at {places}"
