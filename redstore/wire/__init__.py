"""The only code that talks to redis-py: topology, batching, receipts and scripts."""

from redstore.wire.hints import Hints
from redstore.wire.scripts import Script, lists
from redstore.wire.settings import Settings
from redstore.wire.wire import Wire

__all__ = ["Hints", "Script", "Settings", "Wire", "lists"]
