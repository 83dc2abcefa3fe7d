"""What turns emit, and the readers that follow it from any process."""

from redstore.events.entries import Event
from redstore.events.events import Events

__all__ = ["Event", "Events"]
