"""Text to search terms, in any script. A term is the 32-bit hash of a stem or of a bigram."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import filterfalse
from math import log
from typing import NamedTuple, TypeVar
from zlib import crc32

import regex
from Stemmer import Stemmer

from redstore.memory.search.vocabulary import (
    COMMON_WORDS,
    FRAMING_WORDS,
    FUNCTION_WORDS,
    IRREGULAR_ENGLISH,
    TELLING_LETTERS,
)

T = TypeVar("T")

_CACHED_TEXTS = 4096
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_RUN = regex.compile(rf"(?V1)[[{_UNSPACED}]&&[\p{{L}}\p{{N}}\p{{M}}]]+")
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]{0,63}(?:\+\+|#)?|\p{Extended_Pictographic}")
_ASCII_WORD = re.compile(r"[a-z0-9]{1,64}(?:\+\+|#)?")
# The first is many times faster, and serves a text that has no "n't".
_SUFFIX = regex.compile(r"['’](?<=\w.)(?:s|d|m|ll|re|ve)\b")
_CONTRACTION = regex.compile(r"\b\w{1,8}n['’]t\b|" + _SUFFIX.pattern)
_MARKS = regex.compile(r"[\u0300-\u036f\u0591-\u05c7]")
_STEMMER_OF_SCRIPT = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
    "ARMENIAN": "armenian",
}
STOP_WORDS = FUNCTION_WORDS["english"] | FUNCTION_WORDS["russian"]
_LATIN = [language for language in FUNCTION_WORDS if language not in ("english", "russian")]
_ANY_LATIN = frozenset().union(*(FUNCTION_WORDS[language] for language in _LATIN))
_FOREIGN = _ANY_LATIN - STOP_WORDS
_WEAK = 0.3
_COMMON = frozenset().union(COMMON_WORDS, *FUNCTION_WORDS.values())
_LATIN_END = "\u0250"
# Hebrew joins "and", "that", "in", "to", "from", "as" and "the" to the front of a word.
_HEBREW_PREFIXES = [
    conjunction + rest
    for conjunction in ("", "ו", "ש", "וש", "כש")
    for rest in ("", "ב", "ל", "מ", "כ", "ה", "מה")
]


class Wanted(NamedTuple):
    """One word of a query: any of `terms` matches it, and `speaker` is it as a speaker's name."""

    terms: tuple[int, ...]
    speaker: int
    weight: float
    rare: bool


def by_hash(function: Callable[[str], T]) -> Callable[[str], T]:
    """Cache a function of an entry's text without keeping the text, which may be erased."""
    results: dict[int, T] = {}

    def cached(text: str) -> T:
        if (result := results.get(hash(text))) is None:
            if len(results) >= _CACHED_TEXTS:
                results.clear()
            result = results[hash(text)] = function(text)
        return result

    return cached


def label(field: str, value: object) -> int:
    """The term for a value that is not part of the text, such as a tag."""
    return crc32(f"{field}\0{value}".encode())


@cache
def _stemmer(language: str) -> Stemmer:
    # Without its cache a stemmer runs no Python code, so threads can share it.
    return Stemmer(language, 0)


@lru_cache(maxsize=16_384)
def stem(word: str) -> str:
    """The stem of a word by its script. Latin letters are read as English, without accents."""
    language = "english"
    if not word.isascii():
        language = _STEMMER_OF_SCRIPT.get(unicodedata.name(word[0], "").split(" ")[0], language)
        if language == "english":
            word = _MARKS.sub("", unicodedata.normalize("NFD", word))
    return str(_stemmer(language).stemWord(IRREGULAR_ENGLISH.get(word, word).replace("ё", "е")))


def _foreign_term(language: str, word: str) -> int:
    return label(language, _stemmer(language).stemWord(word))


def split(text: str) -> tuple[list[str], list[str]]:
    """The words of a text, and its runs of scripts that have no spaces."""
    plain = text.isascii()
    text = text.lower() if plain else unicodedata.normalize("NFKC", text).casefold()
    if "'" in text or "’" in text:
        text = (_CONTRACTION if "n't" in text or "n’t" in text else _SUFFIX).sub("", text)
    if plain:
        return _ASCII_WORD.findall(text), []
    return _WORD.findall(_RUN.sub(" ", text)), _RUN.findall(text)


def is_latin(words: list[str], runs: list[str]) -> bool:
    """Whether at least half of a text that was `split` is in Latin letters."""
    return sum(word < _LATIN_END for word in words) * 2 >= len(words) + sum(map(len, runs))


def bigrams(runs: list[str]) -> list[str]:
    """Each pair of adjacent characters."""
    return [run[start : start + 2] for run in runs for start in range(len(run) - 1)]


def stems(text: str) -> list[str]:
    """The words that carry a text's content, in order."""
    words, runs = split(text)
    return [*map(stem, filterfalse(STOP_WORDS.__contains__, words)), *(runs and bigrams(runs))]


def _language(text: str, words: list[str]) -> str | None:
    """The language, if it is written in Latin letters and is not English."""
    if text.isascii() and _FOREIGN.isdisjoint(words):
        return None
    distinct, letters = set(words), set(text)
    english = len(distinct & FUNCTION_WORDS["english"])
    if text.isascii() and len(distinct & _ANY_LATIN) <= english:
        return None
    votes = {
        language: len(distinct & FUNCTION_WORDS[language])
        + (not letters.isdisjoint(TELLING_LETTERS.get(language, "")))
        for language in _LATIN
    }
    best = max(votes, key=votes.__getitem__)
    return best if votes[best] > english else None


def _telling(words: list[str]) -> list[str]:
    return [word for word in words if word not in STOP_WORDS] or words


def of_text(text: str, words: list[str], runs: list[str]) -> tuple[set[int], int]:
    """The terms to index a text by, and its length in distinct words."""
    telling = _telling(words)
    terms = {crc32(piece.encode()) for piece in (*map(stem, telling), *bigrams(runs))}
    length = len(terms)
    # Many words of these scripts are a single character.
    terms.update(crc32(character.encode()) for run in runs for character in run)
    if language := _language(text, words):
        terms.update(_foreign_term(language, word) for word in telling)
    return terms, max(length, 1)


@lru_cache(maxsize=1024)
def of_speaker(name: str) -> frozenset[int]:
    """The terms by which a query can name a speaker."""
    return frozenset(label("speaker", each) for each in stems(name))


def _forms(word: str) -> Iterable[int]:
    if "א" <= word[0] <= "ת" and len(bare := stem(word)) > 2:
        roots = {bare.removeprefix(prefix) for prefix in _HEBREW_PREFIXES}
        forms = {p + root for root in roots if len(root) > 2 for p in _HEBREW_PREFIXES}
        return (crc32(form.encode()) for form in forms)
    # A query is too short to tell its language, so it is stemmed in all of them.
    return crc32(stem(word).encode()), *(_foreign_term(language, word) for language in _LATIN)


@lru_cache(maxsize=4096)
def _wanted(word: str, weak: bool, times: int) -> Wanted:
    weight = (_WEAK if weak else 1) * (1 + log(times))
    rare = len(word) > 2 and word not in _COMMON and stem(word) not in _COMMON
    rare |= len(word) <= 2 and not word.isalpha() and not word.isdigit()  # "b7", or an emoji.
    return Wanted(tuple(_forms(word)), label("speaker", stem(word)), weight, rare)


def _is_rare(piece: str) -> bool:
    # Hiragana mostly spells grammar.
    return len(piece) > 1 and not any("ぁ" <= character <= "ゟ" for character in piece)


def of_query(text: str, words: list[str], runs: list[str]) -> list[Wanted]:
    """What to look for. A word that is repeated counts for more."""
    weak = FUNCTION_WORDS.get(_language(text, words) or "", FRAMING_WORDS)
    forms: dict[str, list[str]] = {}
    for word in _telling(words):
        forms.setdefault(stem(word), []).append(word)
    wanted = [_wanted(same[0], same[0] in weak, len(same)) for same in forms.values()]
    if runs:
        for pieces, weight in ((bigrams(runs), 1), ("".join(runs), _WEAK)):
            wanted += [
                Wanted(
                    (crc32(piece.encode()),),
                    label("speaker", piece),
                    weight * (1 + log(times)),
                    _is_rare(piece),
                )
                for piece, times in Counter(pieces).items()
            ]
    return wanted
