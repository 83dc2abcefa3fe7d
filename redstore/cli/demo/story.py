"""What the demo does and prints."""

import asyncio
import time
from contextlib import AsyncExitStack

from redstore import StateKey, Store, TimedOutError
from redstore.cli.demo import bot, recall
from redstore.cli.demo.crew import ProcessWorker, TaskWorker
from redstore.cli.demo.screen import check, command, heading, say

CHATS = 30
WORKERS = ["worker-1", "worker-2", "worker-3"]
_TIMEOUT_SECONDS = 60
_KEYS = [StateKey(chat_id=chat, user_id=100 + chat) for chat in range(1, CHATS + 1)]
_SHOWN = _KEYS[0]
_HANGS_AT = 1

Crew = dict[str, TaskWorker | ProcessWorker]


def _order(key: StateKey) -> list[tuple[int, str]]:
    return [(1 + (int(key.chat_id) + line) % 4, item) for line, item in enumerate(bot.PRICES)]


def _lines(key: StateKey) -> list[str]:
    return [f"{amount} {item}" for amount, item in _order(key)]


def _bill(key: StateKey) -> int:
    return sum(amount * bot.PRICES[item] for amount, item in _order(key))


async def tell(url: str | None, namespace: str) -> bool:
    """Run every part, on memory:// if there is no URL. Returns whether all checks held."""
    async with bot.open_store(url or "memory://", namespace) as store:
        await store.slots.is_empty()  # A wrong URL fails here, and not in each worker.
        where = "processes" if url else "tasks on memory://"
        say(f"A tea shop's bot serves {CHATS} chats with {len(WORKERS)} workers ({where}).", 0)
        crew: Crew = {
            name: ProcessWorker(url, namespace, name) if url else TaskWorker(store, name)
            for name in WORKERS
        }
        async with AsyncExitStack() as stack:
            for member in crew.values():
                stack.push_async_callback(member.stop)
                await member.start()
            passed = [await _send_orders(store)]
            await _lose_a_worker(store, crew)
        passed += await _resume(store), await _check_totals(store), await recall.tell(store)
        if url:
            heading("Look at the result. The chats expire in an hour, and the rest in two days.")
            for line in (await store.inspect(_SHOWN)).commands:
                if "EVAL" not in line:  # The script that prints a history would fill the screen.
                    command(line)
    heading("All checks passed." if all(passed) else "Some checks FAILED.")
    return all(passed)


async def _send_orders(store: Store) -> bool:
    async def customer(key: StateKey) -> int:
        accepted = 0
        for number, text in enumerate(_lines(key)):
            payload = {"text": text, "hang": key == _SHOWN and number == _HANGS_AT}
            for _ in range(2):
                accepted += await store.send(key, payload, id=f"update-{number}")
        return accepted

    heading("1. Orders arrive, and the webhook delivers each one twice")
    accepted, lines = sum(await asyncio.gather(*map(customer, _KEYS))), CHATS * len(bot.PRICES)
    return check(accepted == lines, f"{2 * lines} deliveries became {accepted} messages")


async def _lose_a_worker(store: Store, crew: Crew) -> None:
    heading("2. A worker dies in mid-turn")
    limit = time.monotonic() + _TIMEOUT_SECONDS
    while not (name := await store.slots.get_state(bot.HUNG)):
        if time.monotonic() > limit:
            raise TimedOutError("No worker took the orders. See their errors above.")
        await asyncio.sleep(0.01)
    say(f'{name} has added "{_lines(_SHOWN)[_HANGS_AT]}" to chat {_SHOWN}, and not yet committed.')
    say(f"{name} is {await crew[name].kill()}.")
    started = time.monotonic()
    await asyncio.gather(
        *[store.ask(key, {"text": "checkout"}, timeout=_TIMEOUT_SECONDS) for key in _KEYS]
    )
    say(f"The others took over, and every chat had paid {time.monotonic() - started:.1f} s later.")


async def _resume(store: Store) -> bool:
    heading(f"3. Chat {_SHOWN} is resumed from a token")
    token = await store.sessions.create_resume_token(_SHOWN, single_use=True)
    session = await store.sessions.load_by_resume_token(token)
    for message in session.messages if session else ():
        say(f"{message.name or 'customer':>10}: {message.content}")
    spent = await store.sessions.load_by_resume_token(token) is None
    return check(session is not None and spent, "the single-use token worked once")


async def _check_totals(store: Store) -> bool:
    heading("4. What is stored is checked against what was ordered")
    billed = paid = complete = 0
    for key in _KEYS:
        total = await store.slots.get_data(key, "total") or 0
        billed += total
        paid += total == _bill(key) and await store.slots.get_state(key) == "paid"
        messages = await store.sessions.load_messages(key)
        heard = [message.content for message in messages if message.role == "user"]
        complete += heard == [*_lines(key), "checkout"] and len(messages) == 2 * len(heard)
    ordered, dead = sum(map(_bill, _KEYS)), len(await store.dead_letters.list())
    return all(
        [
            check(billed == ordered, f"${billed:,} billed for ${ordered:,} ordered"),
            check(paid == CHATS, f"{paid} of {CHATS} chats paid the right total"),
            check(complete == CHATS, f"{complete} of {CHATS} histories are whole and in order"),
            check(dead == 0, f"{dead} messages failed"),
        ]
    )
