"""Lets a job that names a chat or a user reach their data."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import wraps
from inspect import unwrap
from typing import Any

from telegram.ext import Job, JobQueue


def surround_jobs(
    queue: JobQueue[Any], around: Callable[[Job[Any]], AbstractAsyncContextManager[object]]
) -> None:
    """Run each job that has a `chat_id` or a `user_id` inside `around(job)`."""
    cls = type(queue)
    previous = cls.job_callback  # An earlier inbox may have wrapped it, and gives way.
    plain: Callable[..., Awaitable[None]] = unwrap(previous)

    @wraps(plain, assigned=())
    async def job_callback(queue: JobQueue[Any], job: Job[Any]) -> None:
        if not (job.chat_id or job.user_id):
            return await plain(queue, job)
        async with around(job):
            return await plain(queue, job)

    members = {"__slots__": (), "job_callback": staticmethod(job_callback)}
    queue.__class__ = type(cls.__name__, (cls,), members)
    for scheduled in queue.scheduler.get_jobs():
        if scheduled.func is previous:
            scheduled.modify(func=job_callback)
