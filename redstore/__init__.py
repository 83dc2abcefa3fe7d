"""Actor-style state, sessions and memory for chat bots and agents, on plain Redis or Valkey."""

from redstore.actors import DeadLetter, Defer, Turn, Worker
from redstore.conversation import Buffer, Conversation, Summary, SummaryBuffer, Window
from redstore.errors import (
    BusyError,
    ConfigurationError,
    ConflictError,
    CorruptDataError,
    HandlerError,
    InvalidValueError,
    LeaseLostError,
    NotFoundError,
    OutcomeUnknownError,
    RedstoreError,
    TimedOutError,
    TooLargeError,
    UnavailableError,
)
from redstore.keys import Key, KeyStrategy, StateKey
from redstore.protocols import PersistentMemory, SessionBackend, StateStorage
from redstore.sessions import Message, Session, SessionPage
from redstore.slots import SlotContext
from redstore.store import MemoryStorage, Store

__all__ = [
    "Buffer",
    "BusyError",
    "ConfigurationError",
    "ConflictError",
    "Conversation",
    "CorruptDataError",
    "DeadLetter",
    "Defer",
    "HandlerError",
    "InvalidValueError",
    "Key",
    "KeyStrategy",
    "LeaseLostError",
    "MemoryStorage",
    "Message",
    "NotFoundError",
    "OutcomeUnknownError",
    "PersistentMemory",
    "RedstoreError",
    "Session",
    "SessionBackend",
    "SessionPage",
    "SlotContext",
    "StateKey",
    "StateStorage",
    "Store",
    "Summary",
    "SummaryBuffer",
    "TimedOutError",
    "TooLargeError",
    "Turn",
    "UnavailableError",
    "Window",
    "Worker",
]
