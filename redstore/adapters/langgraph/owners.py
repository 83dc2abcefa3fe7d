"""Whose an item is by default: the user whom its namespace or key names, and else nobody's."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from redstore import keys
from redstore.checkpoints.items import Namespace

_USERS = {"user", "users", "user_id"}
# LangGraph's guides keep a user's items under (user_id, "memories") or ("memories", user_id).
_PERSONAL = {"memories", "memory", "profile", "profiles", "preferences"}
_PREFIXED = re.compile(r"user[-_:=](\S*\d\S*)")
_DIGIT = re.compile(r"\d")


def named(labels: Iterable[str]) -> list[str]:
    """The ids that these labels may stand for. A key such as "42:7" also stands for its user."""
    return [str(id) for label in labels for id in (label, keys.user_of(label)) if id is not None]


def owner(namespace: Namespace, key: str, writer: str | None) -> str | None:
    """The user whom an item's name stands for. `writer` is the user of the run that writes it."""
    path = [label for label in (*namespace, key) if label and label not in _PERSONAL]
    for label, following in pairwise(path):
        if label in _USERS and following not in _USERS:
            return following
    if writer and writer in named((*namespace, key)):
        return writer
    for label in path:
        if prefixed := _PREFIXED.fullmatch(label):
            return prefixed[1]
    personal = len(namespace) == 2 and len(_PERSONAL.intersection(namespace)) == 1
    return named(path[:1])[-1] if path and (personal or namespace == ("profiles",)) else None


@lru_cache(1024)
def related(namespace: Namespace, writer: str | None) -> frozenset[str]:
    """The users to whose erasure an item that is not theirs is reported.

    In ("orders", "7"), 7 may be a user or a shop. So a label with a digit counts as a user here.
    """
    users = frozenset(filter(_DIGIT.search, named(namespace)))
    return users | {writer} if writer else users
