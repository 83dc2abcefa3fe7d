"""Conversation slots: a state and some data for each key."""

from redstore.slots.context import SlotContext
from redstore.slots.slots import Slots

__all__ = ["SlotContext", "Slots"]
