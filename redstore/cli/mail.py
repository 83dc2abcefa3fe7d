"""`redstore mail`, `pause` and `resume`."""

from datetime import UTC, datetime
from functools import partial
from typing import Annotated

import typer
from rich.table import Column

from redstore import Store
from redstore.admin import Mailbox, WaitingMail
from redstore.admin.text import as_json, brief, counted, duration, relative
from redstore.cli import terminal
from redstore.cli.invocation import Changing, Reporting
from redstore.cli.options import Fault, Limit
from redstore.cli.terminal import number

OptionalKey = Annotated[str | None, typer.Argument(help="A conversation, such as 42:7.")]
Kind = Annotated[str | None, typer.Option(help="The kind of worker.")]

_ACTIONS = ("list", "skip", "now", "purge")


async def pause(cli: Reporting, key: OptionalKey = None, kind: Kind = None) -> None:
    """Have workers leave a conversation, or a kind, alone."""
    what = _describe_target(key, kind)
    await (await cli.open_existing()).pause(key, kind=kind)
    cli.report({"key": key, "kind": kind, "paused": True}, f"Paused {what}. Its mail is kept.")


async def resume(cli: Reporting, key: OptionalKey = None, kind: Kind = None) -> None:
    """End a pause, and a backoff or a deferral."""
    what, store = _describe_target(key, kind), await cli.open_existing()
    await store.resume(key, kind=kind)
    for each in await store.admin.mail(key, kind=kind, limit=1) if key else []:
        if each.mailbox.paused:
            raise Fault(
                f"Another pause still holds the `{each.mailbox.kind}` mail of {key}. Resume it "
                "with the arguments that it had: the key, --kind, or both."
            )
    cli.report({"key": key, "kind": kind, "paused": False}, f"Resumed {what}.")


def _describe_target(key: str | None, kind: str | None) -> str:
    if key is None and kind is None:
        raise typer.BadParameter("give a KEY, or --kind for all of its conversations.")
    return " of ".join(filter(None, [kind and f"`{kind}` mail", key]))


async def mail(
    cli: Changing,
    action: Annotated[str, typer.Argument(help="list, skip, now or purge.")] = "list",
    key: OptionalKey = None,
    id: Annotated[str | None, typer.Argument(help="A message; by default the first.")] = None,
    kind: Kind = None,
    everything: Annotated[bool, typer.Option("--all", help="Purge every conversation.")] = False,
    timers: Annotated[bool, typer.Option("--timers", help="Purge timers too.")] = False,
    limit: Limit = None,
) -> None:
    """List waiting mail, skip a message, run one now, or purge."""
    if action not in _ACTIONS:
        if key is not None:
            raise typer.BadParameter(f"choose one of {', '.join(_ACTIONS)}.", param_hint="ACTION")
        action, key = "list", action
    if id is not None and action in ("list", "purge"):
        raise typer.BadParameter("a message's id goes with `skip` or `now`.")
    if (everything or timers) and action != "purge":
        raise typer.BadParameter("--all and --timers go with `purge`.")
    if action == "list":
        return await _list(cli, key, kind, cli.row_limit(limit))
    if (key is None) != everything:
        raise typer.BadParameter("give a KEY" + (" or --all." if action == "purge" else "."))
    store = await cli.open_existing()
    kind = kind or await _only_kind(store, key)
    if action == "purge":
        return await _purge(cli, store, key, kind, timers)
    return await _steer(cli, store, str(key), kind, id, skip=action == "skip")


async def _only_kind(store: Store, key: str | None) -> str:
    """The kind of a conversation's mail, unless it has several."""
    kinds = [each.mailbox.kind for each in await store.admin.mail(key, limit=1)] if key else []
    if len(kinds) > 1:
        raise typer.BadParameter(f"choose one of {', '.join(kinds)}.", param_hint="--kind")
    return kinds[0] if kinds else "default"


async def _purge(cli: Changing, store: Store, key: str | None, kind: str, timers: bool) -> None:
    def describe(count: int) -> str:
        what = counted(count, "items" if timers else "messages")
        return f"{what} of kind `{kind}`" + (f" for {key}" if key else "")

    purge = partial(store.mail.purge, key, kind=kind, timers=timers)
    count = await cli.ask_first(purge, lambda n: n and f"This deletes {describe(n)} for good.")
    verb = "Would purge" if cli.dry_run else "Purged"
    cli.report({"purged": count}, f"{verb} {describe(count)}.")


async def _steer(
    cli: Changing, store: Store, key: str, kind: str, id: str | None, *, skip: bool
) -> None:
    """Skip a message, or else run it now."""
    found, asks = True, skip and cli.asks
    if asks or cli.dry_run:
        waiting = await store.admin.mail(key, kind=kind, limit=None if id else 1)
        items = [item for it in waiting for item in (*it.mailbox.messages, *it.mailbox.timers)]
        if items and id is None:  # By the time of the answer, another one may be first.
            id = min(items, key=lambda item: (not item.attempts, item.due_at)).id
        found = any(id == item.id for item in items)
    which = f"message {id} of {key}" if id else f"the first message of {key}"
    if found and asks:
        terminal.confirm(f"This makes a dead letter of {which}, and cancels its handler.")
    if found and not cli.dry_run:
        found = await (store.mail.skip if skip else store.mail.run_now)(key, id, kind=kind)
    if skip:
        text = f"Would skip {which}." if cli.dry_run else f"Skipped {which}. See `redstore dead`."
    else:
        text = f"{'Would make' if cli.dry_run else 'Made'} {which} due now."
    cli.report({"key": key, "id": id, "kind": kind, "found": found}, *[text] if found else [])
    if not found:
        raise Fault(f"{key} has no such message of kind `{kind}`.")


async def _list(cli: Reporting, key: str | None, kind: str | None, most: int | None) -> None:
    store = await cli.open_to_read()
    found = await store.admin.mail(key, kind=kind, limit=most)
    if cli.json or not found:
        cli.report(found, "No mail waits.")
    elif key is None:
        columns = ["Key", "Kind", number("Messages"), number("Timers"), number("Waited"), "Note"]
        terminal.show(terminal.table(columns, map(_mailbox_row, found)))
        if len(found) == most:
            terminal.note(f"These are the first {most:,}. Pass --kind or --limit.")
    else:
        for each in found:
            show_mailbox(each.mailbox, datetime.now(UTC))


def _mailbox_row(found: WaitingMail) -> tuple[object, ...]:
    it = found.mailbox
    error = it.messages[0].error if it.messages else None
    note = "paused" if it.paused else brief(error or "", 60)
    return found.key, it.kind, f"{it.depth:,}", it.timer_count, it.age and duration(it.age), note


def show_mailbox(mailbox: Mailbox, now: datetime) -> None:
    rows = [
        (
            f"timer {item.timer}" if item.timer else item.id,
            relative(max(item.due_at, item.retry_at or item.due_at), now),
            item.attempts,
            brief(as_json(item.payload), 60),
        )
        for item in (*mailbox.messages, *mailbox.timers)
    ]
    title = f"Mailbox {mailbox.kind}" + ", paused" * mailbox.paused
    terminal.section(title, len(rows), mailbox.depth + mailbox.timer_count)
    # An id stays on one line, to be copied into `redstore mail skip`.
    columns = [Column("Item", overflow="fold", min_width=24), number("Due"), number("Attempts")]
    terminal.show(terminal.table([*columns, "Payload"], rows))
