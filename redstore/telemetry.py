"""Where the core reports what it does. With no observer, each report costs one comparison."""

from contextlib import AbstractContextManager
from typing import Literal, Protocol

Event = Literal["retry", "lease_lost", "dead_letter"]


class Observer(Protocol):
    """Receives measurements. It is never given stored text."""

    def call(self, namespace: str, operation: str, seconds: float, error: str | None) -> None:
        """One script or command was answered, or failed with the named error class."""

    def waited(self, namespace: str, seconds: float) -> None:
        """A turn or lock was granted after this long."""

    def event(self, namespace: str, event: Event) -> None:
        """Something happened that is worth counting."""

    def span(
        self, namespace: str, name: str, **attributes: str | int
    ) -> AbstractContextManager[object]:
        """Surround the body of a turn or a handler."""


observer: Observer | None = None


def report(namespace: str, event: Event) -> None:
    """Count an event, if anyone is observing."""
    if observer:
        observer.event(namespace, event)
