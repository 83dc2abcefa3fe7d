"""LangGraph's conditions on values and on namespaces."""

import operator
from typing import Any

from langgraph.store.base import MatchCondition

from redstore import InvalidValueError

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def satisfies(value: Any, wanted: Any) -> bool:
    """Whether a value meets its part of a search's filter."""
    if isinstance(wanted, dict):
        if any(name.startswith("$") for name in wanted):
            return all(_holds(value, name, bound) for name, bound in wanted.items())
        return isinstance(value, dict) and has_fields(value, wanted)
    if isinstance(wanted, (list, tuple)):
        same_length = isinstance(value, list) and len(value) == len(wanted)
        return same_length and all(map(satisfies, value, wanted))
    return bool(value == wanted)


def has_fields(value: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """Whether a document passes a filter."""
    return all(satisfies(value.get(name), part) for name, part in wanted.items())


def _holds(value: Any, name: str, bound: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == bound) == (name == "$eq")
    if name not in _ORDERS:
        raise InvalidValueError(f"A filter knows $eq, $ne, {', '.join(_ORDERS)}, not {name!r}.")
    try:
        return bool(_ORDERS[name](float(value), float(bound)))
    except (TypeError, ValueError):  # Dates are compared as text. A missing field passes no bound.
        return isinstance(value, str) and isinstance(bound, str) and _ORDERS[name](value, bound)


def fits(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    """Whether a namespace has a prefix or a suffix, in which "*" stands for any label."""
    step = 1 if condition.match_type == "prefix" else -1
    pairs = zip(namespace[::step], condition.path[::step], strict=False)
    return len(namespace) >= len(condition.path) and all(b in ("*", a) for a, b in pairs)
