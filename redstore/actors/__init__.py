"""Conversations as actors: turns, locks, mailboxes, timers and workers."""

from redstore.actors.dead import DeadLetter, DeadLetters
from redstore.actors.handling import Defer, Handler
from redstore.actors.lock import Lock
from redstore.actors.mailboxes import Mailboxes
from redstore.actors.turn import Turn
from redstore.actors.turns import TurnContext, Turns
from redstore.actors.worker import Worker

__all__ = [
    "DeadLetter",
    "DeadLetters",
    "Defer",
    "Handler",
    "Lock",
    "Mailboxes",
    "Turn",
    "TurnContext",
    "Turns",
    "Worker",
]
