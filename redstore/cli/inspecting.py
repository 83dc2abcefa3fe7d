"""`redstore inspect` and `redstore break-lease`: one key."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

import typer
from rich.table import Column

from redstore.admin import Holder, Inspection
from redstore.admin.listing import longer_keys
from redstore.admin.text import as_json, brief, counted, duration, plain, relative, safe
from redstore.cli import terminal
from redstore.cli.invocation import Changing, Reporting, note_if_missing
from redstore.cli.mail import show_mailbox
from redstore.cli.options import Exit, Fault
from redstore.cli.terminal import say, show, table

KeyArgument = Annotated[str, typer.Argument(help="Such as 42:7, for user 7 in chat 42.")]

_FIELDS, _VALUE_CHARACTERS, _SUGGESTIONS = 30, 240, 5


async def inspect(
    cli: Reporting,
    key: KeyArgument,
    last: Annotated[int, typer.Option(min=0, help="How many messages of its history.")] = 10,
) -> None:
    """Show all about one conversation, and why it is stuck."""
    store = await cli.open()
    found, hint = await store.inspect(key, last=last), ""
    if cli.json:
        cli.report({**plain(found), "exists": found.exists})
    elif found.exists:
        _show(found)
    elif not await note_if_missing(store):
        near = await longer_keys(store._transport, key.encode(), _SUGGESTIONS)
        hint = f" Chat {key} has {', '.join(near)}." if near else ""
    if not found.exists:
        raise Fault(f"Nothing is stored for {key} in {cli.namespace}.{hint}")
    if found.damage:
        raise typer.Exit(Exit.FOUND_FAULT)


async def break_lease(cli: Changing, key: KeyArgument) -> None:
    """Free a conversation. Its holder stores nothing."""
    store = await cli.open_to_read()
    holder = (await store.inspect(key, last=0)).holder
    broken, text = False, f"Nobody holds {key}."
    if holder and cli.asks:
        terminal.confirm(f"{key} is held by {_describe(holder)}. Its turn will be lost.")
    if holder and cli.dry_run:
        text = f"Would take {key} from {_describe(holder)}."
    elif holder and await store.break_lease(key):
        broken, text = True, f"{key} is free."
    cli.report({"key": key, "broken": broken}, text)


def _describe(holder: Holder) -> str:
    return f"{holder.host} (pid {holder.pid}) for {duration(holder.held_for)}"


def _diagnose(found: Inspection) -> Iterator[str]:
    yield from found.damage
    yield from (f"{stall.detail} {stall.remedy}" for stall in found.stalls)
    if found.dead_letters:
        yield f"{counted(found.dead_letters, 'messages')} failed for good. See `redstore dead`."


def _summary(found: Inspection) -> Iterator[tuple[str, str]]:
    def lasting(ttl: float | None) -> str:
        return "never expires" if ttl is None else f"expires in {duration(ttl)}"

    yield "Key", found.key
    yield "State", "none" if found.state is None else brief(found.state, _VALUE_CHARACTERS)
    if found.data or (found.state is not None and not found.damage):
        yield "Slot", f"{counted(len(found.data), 'fields')}, {lasting(found.ttl)}"
    if session := found.session:
        user = "" if session.user_id is None else f", user {session.user_id}"
        size = counted(found.message_count, "messages")
        yield "Session", f"{size}, agent {session.agent_id}{user}, {lasting(found.session_ttl)}"
    if holder := found.holder:
        role = f", in a `{holder.kind}` handler" if holder.kind else ""
        yield "Holder", _describe(holder) + role + (f" ({holder.void})" if holder.void else "")
    else:
        yield "Holder", "none"
    yield "Waiters", f"{found.waiters:,}"
    for mailbox in found.mailboxes:
        sizes = f"{counted(mailbox.depth, 'messages')}, {counted(mailbox.timer_count, 'timers')}"
        age = "" if mailbox.age is None else f"; the oldest has waited {duration(mailbox.age)}"
        yield "Mailbox", f"{mailbox.kind}: {sizes}{age}"
        for item in (*mailbox.messages, *mailbox.timers):
            if item.error:
                yield "Last error", brief(item.error, _VALUE_CHARACTERS)


def _fields(record: dict[str, Any], start: str = "") -> Iterator[tuple[str, str]]:
    """A row for each value. The fields of a dict and the items of a list get rows of their own."""
    for name, value in islice(record.items(), _FIELDS):
        if isinstance(value, dict) and not start:
            yield from _fields(value, f"{name}.")
        elif value is not None:
            for n, item in enumerate(value if isinstance(value, list) else [value]):
                label = "" if n else brief(f"{start}{name}", 24)
                yield label, brief(plain(item), _VALUE_CHARACTERS)


def _show(found: Inspection) -> None:
    show(table([Column(style="bold", no_wrap=True), ""], _summary(found)))
    for finding in _diagnose(found):
        say("")
        say(finding, "yellow")
    if found.data:
        terminal.section("Data", _FIELDS, len(found.data))
        fields = list(found.data.items())[:_FIELDS]
        rows = [(brief(name, 24), brief(as_json(v), _VALUE_CHARACTERS)) for name, v in fields]
        show(table([Column(no_wrap=True), ""], rows))
    if found.session and (messages := found.session.messages):
        terminal.section("History", len(messages), found.message_count)
        lines = [
            (
                relative(message.created_at, found.at),
                brief(message.role, 12),
                brief(message.content or message.tool_calls or "", _VALUE_CHARACTERS),
            )
            for message in messages
        ]
        show(table([terminal.number(""), Column(no_wrap=True), ""], lines))
    for name, records in found.records.items():
        for record in records:
            terminal.section(name.replace("_", " ").capitalize())
            show(table([Column(no_wrap=True), ""], _fields(record)))
    for mailbox in found.mailboxes:
        show_mailbox(mailbox, found.at)
    terminal.section("In Redis")
    for command in found.commands:
        terminal.out.print(safe(command), soft_wrap=True)
