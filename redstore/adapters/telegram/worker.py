"""The worker of an inbox, which keeps separate room for the updates that bypass."""

import asyncio

from redstore import Worker, limits
from redstore.tasks import together

_LOOK_SECONDS = 0.1


class InboxWorker(Worker):
    """Two workers as one, so that no slow handler, batch or limiter holds up an urgent update."""

    def __init__(self, ordinary: Worker, urgent: Worker) -> None:
        super().__init__(ordinary._options)
        self._urgent = urgent

    @property
    def healthy(self) -> bool:
        return super().healthy and self._urgent.healthy

    async def run(self) -> None:
        await together([super().run(), self._urgent.run()])

    async def run_until_idle(self) -> None:
        idle = asyncio.Event()

        async def serve_ordinary() -> None:
            await Worker.run_until_idle(self)
            idle.set()

        async def serve_urgent() -> None:
            await self._urgent.run_until_idle()
            while not idle.is_set():
                try:
                    await asyncio.wait_for(idle.wait(), _LOOK_SECONDS)
                except TimeoutError:
                    if self._work and not self._work.stopping:
                        await self._urgent.run_until_idle()

        await together([serve_ordinary(), serve_urgent()])

    async def stop(self, grace: limits.Duration = 30) -> None:
        if not self._work:
            await asyncio.sleep(0)  # The task of a `run()` may not have started its two yet.
        if self._work:  # Both graces start now.
            self._work.stop(limits.seconds(grace, "grace", zero=True))
        await self._urgent.stop(grace)
        await super().stop(grace)
