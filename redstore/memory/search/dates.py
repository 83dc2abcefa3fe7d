"""Finds the periods that a query names."""

import re
from calendar import monthrange
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import NamedTuple

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    "january|february|march|april|may|june|july|august|september|october|november|december"
    "|jan|feb|mar|apr|jun|jul|aug|sept|sep|oct|nov|dec"
)
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_WRITTEN = re.compile(
    rf"(\b(?:in|of|during|since|early|late|mid|last) )?(?:\b{_DAY} (?:of )?)?\b({_MONTH})\b\.?"
    rf"(?: {_DAY}\b)?(?:,? ?(\d{{4}})\b)?"
)
_YEAR_FIRST = re.compile(r"(?<!\d)(\d{4})[-/.年](\d{1,2})(?:[-/.月](\d{1,2})|月)(?!\d)")
_YEAR_LAST = re.compile(r"(?<!\d)(\d{1,2})([-/.])(\d{1,2})\2(\d{4})(?!\d)")
_RELATIVE = re.compile(
    r"\byesterday\b|\blast (week|month)\b|\b(\d{1,2}|a) (day|week|month)s? ago\b"
)
_DAYS_IN = {"day": 1, "week": 7, "month": 30}
# A query names a period only with one of these words, or with a digit.
_HINTS = frozenset([*_MONTH.split("|"), "yesterday", "last", "ago"])
_DIGIT = re.compile(r"\d")
_EPOCH = date(1970, 1, 1).toordinal()
_MOST_PERIODS = 16
_RECENT_YEARS = 6


class Period(NamedTuple):
    """From day `start` until day `end`, counted from 1970, and how surely the query means it."""

    start: int
    end: int
    weight: float


def _calendar_dates(text: str, this_year: int) -> Iterator[tuple[int, int, int]]:
    """Year, month and day, which is 0 for a whole month."""
    for lead, before, month, after, year in _WRITTEN.findall(text):
        # May, March and Jan are also a verb, a noun and a name.
        if lead or before or after or year:
            years = [int(year)] if year else range(this_year, this_year - _RECENT_YEARS, -1)
            for each in years:
                yield each, _MONTHS.index(month[:3]) + 1, int(before or after or 0)
    for year, month, day in _YEAR_FIRST.findall(text):
        yield int(year), int(month), int(day or 0)
    for day, separator, month, year in _YEAR_LAST.findall(text):
        yield int(year), int(month), int(day)
        if separator != "." or int(month) > 12:
            yield int(year), int(day), int(month)


def periods(query: str, words: list[str]) -> list[Period]:
    """The days and months that a query names. `words` are its own, in lower case."""
    if _HINTS.isdisjoint(words) and not _DIGIT.search(query):
        return []
    query = query.lower()
    today, found = datetime.now(UTC).date(), []
    for year, month, day in _calendar_dates(query, today.year):
        with suppress(ValueError):  # Not a day of the calendar.
            start = date(year, month, day or 1).toordinal() - _EPOCH
            found.append(Period(start, start + (1 if day else monthrange(year, month)[1]), 1))
    if not found:
        now = today.toordinal() - _EPOCH
        for last, number, unit in _RELATIVE.findall(query):
            days = _DAYS_IN[last or unit or "day"]
            middle = now - days * (int(number) if number.isdigit() else 1)
            # "I ran yesterday" may be news rather than a question about yesterday.
            found.append(Period(middle - days // 2, middle + days // 2 + 1, 0.5))
    return found[:_MOST_PERIODS]
