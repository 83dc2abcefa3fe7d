"""Versioned checkpoints of a graph's threads. It knows no framework, and no value's content."""

from redstore.checkpoints.checkpoints import Checkpoints
from redstore.checkpoints.records import Append, Blob, Checkpoint, Loaded, Write

__all__ = ["Append", "Blob", "Checkpoint", "Checkpoints", "Loaded", "Write"]
