"""`redstore worker` and `redstore workers`."""

import asyncio
import inspect
import logging
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

import typer

from redstore import Worker, WorkerInfo, sync
from redstore.admin.text import counted, duration
from redstore.cli import terminal
from redstore.cli.invocation import Reporting
from redstore.cli.options import load_object, span_option
from redstore.cli.terminal import number

AnyWorker = Worker | sync.Worker

# Container platforms kill a process 30 seconds after SIGTERM, and handing back takes a moment.
GRACE_SECONDS = 25
_PROBE_SECONDS = 5
_SHOWN_RUNNING = 3


def worker(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="MODULE:NAME...", help="A worker, a list of them, or a function giving either."
        ),
    ],
    grace: Annotated[float, span_option("For handlers, after a signal.")] = GRACE_SECONDS,
    health_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="PORT", help="Answer HTTP probes: 200, or 503."),
    ] = None,
    health_host: Annotated[
        str, typer.Option(metavar="HOST", help="In a container, 0.0.0.0.")
    ] = "127.0.0.1",
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Sets REDSTORE_URL for your module.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(metavar="NAME", help="Likewise REDSTORE_NAMESPACE.")
    ] = None,
) -> None:
    """Run your workers until SIGTERM or Ctrl-C."""
    given = {"REDSTORE_URL": url, "REDSTORE_NAMESPACE": namespace}
    os.environ.update({name: value for name, value in given.items() if value})
    # Outside the event loop, since a module may run one of its own as it is imported.
    loaded = {name: load_object(name, "MODULE:NAME") for name in names}

    async def work() -> None:
        found = [each for name in loaded for each in await _workers_in(name, loaded[name])]
        async with AsyncExitStack() as stack:
            for each in found:
                if isinstance(each, Worker):  # A blocking store closes itself at exit.
                    stack.push_async_callback(each._options.turns._transport.aclose)
            if health_port:
                answer = partial(_answer_probe, lambda: all(each.healthy for each in found))
                stack.callback((await asyncio.start_server(answer, health_host, health_port)).close)
            terminal.note(f"Running {counted(len(found), 'workers')}.")
            await serve(list(dict.fromkeys(found)), grace)

    asyncio.run(work())


async def _workers_in(name: str, found: Any) -> Sequence[AnyWorker]:
    # A handler takes arguments, and is refused below.
    parameters = inspect.signature(found).parameters.values() if inspect.isfunction(found) else None
    if parameters is not None and all(each.default is not each.empty for each in parameters):
        found = await found() if inspect.iscoroutinefunction(found) else found()
    workers = found if isinstance(found, (list, tuple)) else [found]
    if workers and all(isinstance(each, AnyWorker) for each in workers):
        return workers
    raise typer.BadParameter(
        f"{name} is no worker. Name what `store.worker(handler)` returns.", param_hint="MODULE:NAME"
    )


async def serve(workers: Sequence[AnyWorker], grace: float, run: str = "run") -> None:
    """Run workers until a signal, or until one ends. A second signal cuts the grace short."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    loop, stopping = asyncio.get_running_loop(), list[asyncio.Future[None]]()

    def start(each: AnyWorker, method: str, *arguments: float) -> asyncio.Future[None]:
        if isinstance(each, Worker):
            return loop.create_task(getattr(each, method)(*arguments))
        # Each has a thread of its own: in a full pool, `stop` would wait behind `run`.
        thread = ThreadPoolExecutor(1)
        started = loop.run_in_executor(thread, getattr(each, method), *arguments)
        thread.shutdown(wait=False)
        return started

    def stop() -> None:
        stopping.extend([start(each, "stop", 0 if stopping else grace) for each in workers])

    for each_signal in (signal.SIGTERM, signal.SIGINT):
        with suppress(ValueError):  # Only the main thread takes signals.
            signal.signal(each_signal, lambda *_: loop.call_soon_threadsafe(stop))
    running = [start(each, run) for each in workers]
    await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    if not stopping:
        stop()
    await asyncio.wait([*running, *stopping])
    await asyncio.gather(*running)


async def _answer_probe(
    healthy: Callable[[], bool], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with suppress(OSError, EOFError, asyncio.LimitOverrunError), closing(writer):
        await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _PROBE_SECONDS)
        status = b"200 OK" if healthy() else b"503 Service Unavailable"
        writer.write(b"HTTP/1.1 %b\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % status)


async def workers(cli: Reporting) -> None:
    """List the live workers, and what they are running."""
    found = await (await cli.open_to_read()).workers()
    columns = ["Host", number("Pid"), "Kind", number("Load"), number("Handled")]
    columns += number("Failed"), "Running longest"
    cli.report(found, terminal.table(columns, map(_row, found)) if found else "No worker runs.")


def _row(it: WorkerInfo) -> tuple[object, ...]:
    now, longest = datetime.now(UTC), sorted(it.running, key=lambda each: each.since)
    running = ", ".join(
        f"{each.key} ({duration(max(0, (now - each.since).total_seconds()))})"
        for each in longest[:_SHOWN_RUNNING]
    )
    load = f"{it.load}/{it.concurrency}"
    return it.host, it.pid, it.kind, load, f"{it.handled:,}", f"{it.failed:,}", running
