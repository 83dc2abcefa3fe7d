"""Tells, without a model, whether two short texts agree, or the later corrects the earlier.

These are guesses from English wording. They order results and count support; they hide nothing.
"""

import re
from difflib import SequenceMatcher
from enum import IntEnum
from functools import cached_property

from redstore.memory.search import terms

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DM]r\.)(?<!Mrs\.)\s+(?![a-z])|(?<=[。！？])|\n"
)
_NEGATION_WORDS = (
    "not|no|never|cannot|quit|stopped|gave up|cancell?ed|dislikes?"
    # Without these, a statement and its denial would support one belief.
    "|не|нет|никогда|nicht|nie|kein(?:e[mnrs]?)?|pas|jamais|não|nunca|non(?!-)|niet|geen|inte"
)
_NEGATION = re.compile(rf"n['’]t\b|\b(?:{_NEGATION_WORDS})\b")
_CHANGE_WORDS = (
    "no longer|any ?more|instead|actually|correction|moved|relocated|switched|changed|quit"
    "|stopped|gave up|cancell?ed|rescheduled|postponed|renamed|replaced|updated?|from now on"
)
_CHANGE = re.compile(rf"\b(?:{_CHANGE_WORDS})\b")
_PRESENT_WORDS = "now|nowadays|currently|these days"
_PRESENT = re.compile(rf"\b(?:{_PRESENT_WORDS})\b")
# Beginning with \W rather than \b lets `re` skip to the next word.
_CUE = re.compile(rf"\W(?:{_NEGATION_WORDS}|(?<=['’])t|{_CHANGE_WORDS}|{_PRESENT_WORDS})\b")
_ADDITION = re.compile(r"\b(?:also|too|another|second|as well|both|besides)\b")
# One dislike never ends another, however alike the two are.
_DISLIKE = re.compile(
    r"\W*(?:i|we|(?:the )?user) (?:\w+ly |always )?(?:(?:dislike|hate|avoid|refuse)s?"
    r"|ha(?:ve|s) an? (?:\w+ )?(?:aversion|dislike)|can(?:not|['’]t) stand"
    r"|prefers? (?:not|to avoid)"
    r"|(?:am|is) not (?:a fan|interested)|do(?:es)?(?: not|n['’]t) (?:like|enjoy))\b"
)
# Wording that gives something one value at a time, and wording that only looks like it.
_ONE_VALUE_WORDS = "is|are|am|lives?|works?|prefers?|uses?|drives?|costs?|starts?|weighs?"
_ONE_VALUE = re.compile(rf"\b(?:{_ONE_VALUE_WORDS})\b|['’]m\b")
_MANY_VALUES = re.compile(
    r"\b(?:allergic|interested|afraid|fond|fluent|good at|\w{3,}ing)\b(?! (?:is|are)\b)"
)
_SELF = frozenset({"i", "my", "me", "we", "our", "user"})
_FILLERS = terms.STOP_WORDS | frozenset(
    "really always still again usually often every quite definitely never user".split()  # noqa: SIM905
)
# Words whose presence does not change what a statement claims.
_EMPHASIS = _SELF | frozenset(
    """a an the am is are do does really always still again usually often quite definitely very
    much so just oh yes well absolutely truly""".split()  # noqa: SIM905
)
_TRAILING_NAME = re.compile(r", [A-Z][a-z]+\W*$")
# Two texts that differ in one of these are about different people or things.
_DISTINGUISHING = frozenset(
    map(
        terms.stem,
        """mother father sister brother son daughter wife husband partner parents friend boss aunt
        uncle cousin grandmother grandfather neighbour neighbor colleague dog cat""".split(),  # noqa: SIM905
    )
)
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+")
_QUESTION = re.compile("[?？]")
_SIGNS = re.compile(r"[<>=+%$€£¥]|-(?=\d)")
LONGEST = 400


class Evidence(IntEnum):
    """Why a later statement seems to correct an earlier one."""

    NONE = 0
    OTHER_VALUE = 1  # "The rent is 900", then "The rent is 950".
    SAYS_NOW = 2
    SAYS_CHANGED = 3


def sentences(text: str) -> list[str]:
    """The sentences of a text, unchanged."""
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


@terms.by_hash
def has_cue(text: str) -> bool:
    """A quick test for words of change or denial."""
    return bool(_CUE.search(" " + text.lower()))


class Statement:
    """What the comparisons read from a text."""

    def __init__(self, text: str, speaker: str | None = None) -> None:
        self.text = text = text.removeprefix(f"{speaker}: ")
        self.lower = lower = text.lower()
        self.negated, self.says = False, Evidence.NONE
        if has_cue(text):
            self.negated = bool(_NEGATION.search(lower))
            if _CHANGE.search(lower):
                self.says = Evidence.SAYS_CHANGED
            elif _PRESENT.search(lower):
                self.says = Evidence.SAYS_NOW
        words, runs = terms.split(_PRESENT.sub("", _CHANGE.sub("", lower)) if self.says else lower)
        self.ordered = [terms.stem(w) for w in words if w not in _FILLERS] + terms.bigrams(runs)
        self.stems = set(self.ordered)
        self.about_self = not _SELF.isdisjoint(words)
        self.topic = self.ordered[0] if self.ordered and _SELF.isdisjoint(words[:2]) else None
        self.dislikes = bool(_DISLIKE.match(lower))

    @property
    def numbers(self) -> set[str]:
        return {stem for stem in self.stems if stem[0].isdigit()}

    @property
    def names(self) -> set[str]:
        return set(_NAME.findall(self.text))

    def _mentions_topic_of(self, other: "Statement") -> bool:
        return self.about_self if other.topic is None else other.topic in self.stems

    def _shares_topic_with(self, other: "Statement") -> bool:
        return self._mentions_topic_of(other) or other._mentions_topic_of(self)

    def _gives_other_value_than(self, other: "Statement") -> bool:
        """Whether the two begin alike and end differently, or differ only in a number."""
        mine, theirs = self.stems - other.stems, other.stems - self.stems
        if not (0 < len(mine) <= 2 and 0 < len(theirs) <= 2):
            return False
        ends = {*self.ordered[-len(mine) :]}, {*other.ordered[-len(theirs) :]}
        return (
            ((mine, theirs) == ends or (mine <= self.numbers and theirs <= other.numbers))
            and not _MANY_VALUES.search(self.lower)
            and (owner := self._owner_of_value()) is not None
            and owner == other._owner_of_value()
        )

    @cached_property
    def _claim(self) -> list[str]:
        words, runs = terms.split(_TRAILING_NAME.sub("", self.text))
        return [terms.stem(word) for word in words if word not in _EMPHASIS] + runs

    def agrees_with(self, other: "Statement") -> bool:
        """Whether the two have the same words in order, since any one word can reverse a claim."""
        return (
            bool(self._claim)
            and self._claim == other._claim
            and self.negated == other.negated
            and _SIGNS.findall(self.text) == _SIGNS.findall(other.text)
            and not (self.names - other.names and other.names - self.names)
        )

    def varies(self, other: "Statement") -> bool:
        """Whether the two share most of their words, yet do not agree."""
        shared = len(self.stems & other.stems)
        return shared * 2 >= max(len(self.stems), len(other.stems)) and not self.agrees_with(other)

    def parallels(self, other: "Statement") -> bool:
        """Whether half the words of the two, small ones included, are the same and in order."""
        mine, theirs = (
            [*map(terms.stem, words), *"".join(runs)]
            for words, runs in map(terms.split, (self.text, other.text))
        )
        return SequenceMatcher(None, mine, theirs).ratio() >= 0.5

    def stands_beside(self, other: "Statement") -> bool:
        """Whether this is a question, an addition or about someone else, and so no correction."""
        return bool(
            (not self.says and self.dislikes and other.dislikes)
            or (self.stems ^ other.stems) & _DISTINGUISHING
            or _QUESTION.search(self.text + other.text)
            or _ADDITION.search(self.lower)
        )

    def corrects(self, earlier: "Statement", *, alike: bool) -> Evidence:
        """`alike` says that the vectors of the two are close."""
        shared = len(self.stems & earlier.stems)
        nested = shared == min(len(self.stems), len(earlier.stems))
        flipped = self.negated != earlier.negated
        if not shared or (nested and not flipped and self.says < Evidence.SAYS_CHANGED):
            return Evidence.NONE
        if self.says:
            overlaps = shared * 2 >= len(earlier.stems) and shared * 4 >= len(self.stems)
            found, evidence = overlaps or alike, self.says
        elif flipped:
            found, evidence = nested, Evidence.SAYS_NOW
        else:
            found, evidence = self._gives_other_value_than(earlier), Evidence.OTHER_VALUE
        if found and self._shares_topic_with(earlier) and not self.stands_beside(earlier):
            return evidence
        return Evidence.NONE

    def _owner_of_value(self) -> list[str] | None:
        """The words up to the verb: "the rent is" in "The rent is 900"."""
        verb = _ONE_VALUE.search(self.lower)
        return terms.stems(self.lower[: verb.end()]) if verb else None
