"""Operations on a whole namespace: inspect, list, count, check, export, import and erase."""

from redstore.admin.admin import Admin
from redstore.admin.census import Backlog, Queue, Stats
from redstore.admin.health import Check
from redstore.admin.inspection import Holder, Inspection, Item, Mailbox
from redstore.admin.listing import ListedMemory, ListedSession, ListedSlot
from redstore.admin.scanning import Progress
from redstore.admin.writing import Imported

__all__ = [
    "Admin",
    "Backlog",
    "Check",
    "Holder",
    "Imported",
    "Inspection",
    "Item",
    "ListedMemory",
    "ListedSession",
    "ListedSlot",
    "Mailbox",
    "Progress",
    "Queue",
    "Stats",
]
