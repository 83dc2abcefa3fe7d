"""What a graph stores: checkpoints of its threads, and items. It knows no framework."""

from redstore.checkpoints.checkpoints import Checkpoints
from redstore.checkpoints.items import Items
from redstore.checkpoints.records import Append, Blob, Checkpoint, Loaded, Write

__all__ = ["Append", "Blob", "Checkpoint", "Checkpoints", "Items", "Loaded", "Write"]
