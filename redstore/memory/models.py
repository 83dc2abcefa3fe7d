"""Embedders and rerankers. A model is loaded on first use, once in each process."""

import asyncio
import os
import re
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from importlib.util import find_spec
from inspect import signature
from math import inf
from time import monotonic
from typing import Any, Protocol, TypeAlias, runtime_checkable

from redstore.errors import ConfigurationError, missing_extra
from redstore.telemetry import log

LanguageModel: TypeAlias = Callable[[str], Awaitable[str]]

MINI_LM = "Xenova/all-MiniLM-L6-v2"
ENGLISH_ONLY = frozenset({MINI_LM, "sentence-transformers/all-MiniLM-L6-v2"})
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NO_MULTILINGUAL = (
    f"The model {MULTILINGUAL} could not be loaded, so text that is not English is found mostly "
    "by keywords. Let this machine reach Hugging Face, or put the model in FASTEMBED_CACHE_PATH."
)
# The cosine that an unrelated query seldom reaches, for the models on which it was measured.
MIN_RELEVANCE = dict.fromkeys([*ENGLISH_ONLY, MULTILINGUAL], 0.25)
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_ONNX_CROSS_ENCODER = "Xenova/ms-marco-MiniLM-L-6-v2"
_FOR_SEARCH = "Represent this sentence for searching relevant passages: "
# By a part of a model's name, what it was trained to see before a query and before a text.
_PREFIXES = {
    r"\be5-(?:small|base|large)(?!-instruct)": ("query: ", "passage: "),
    "nomic-embed-text": ("search_query: ", "search_document: "),
    r"bge-\w+-en$|mxbai-embed-large|arctic-embed-(?:xs|s|m|m-long|l)$": (_FOR_SEARCH, ""),
    "embeddinggemma": ("task: search result | query: ", "title: none | text: "),
    "qwen3-embedding": ("Instruct: Find the notes that bear on the query\nQuery:", ""),
}
_BATCH = 16
_RETRY_SECONDS = 600


class Default(Enum):
    """Stands for the built-in model, since None stands for no model."""

    DEFAULT = "default"


DEFAULT = Default.DEFAULT


@runtime_checkable
class Embedder(Protocol):
    """Turns texts into vectors. A memory refuses an embedder with another `name`."""

    @property
    def name(self) -> str: ...

    async def embed(self, texts: list[str], *, query: bool) -> Any:
        """Embed some texts.

        Args:
            texts: At most 256 of them.
            query: Whether they are queries rather than entries.

        Returns:
            One vector for each text, as lists of numbers or as an array.
        """


@runtime_checkable
class Reranker(Protocol):
    """Reads a query together with each candidate."""

    async def score(self, query: str, texts: list[str]) -> Sequence[float]:
        """Rate some candidates.

        Args:
            query: The question.
            texts: The candidates.

        Returns:
            One number for each text, higher for a better answer, on any scale.
        """


# Keyed by process, since a model's threads do not survive a fork.
_MODELS: dict[tuple[int, object], Any] = {}
_LOCKS: dict[tuple[int, object], threading.Lock] = {}


def _loaded(load: Callable[[str], Any], name: str, extra: str) -> Any:
    key = (os.getpid(), (load, name))
    with _LOCKS.setdefault(key, threading.Lock()):
        if key not in _MODELS:
            try:
                _MODELS[key] = load(name)
            except ImportError as error:
                raise missing_extra(extra, f"The model {name}") from error
            except Exception as error:
                raise ConfigurationError(
                    f"The model {name} did not load ({type(error).__name__}). Check its name, and "
                    "that this machine has it cached or can reach Hugging Face."
                ) from error
        return _MODELS[key]


def _download(loader: Any, name: str) -> None:
    """Fetch a model that has a fallback in one try. fastembed would retry for 12 s, and print."""
    from fastembed.common.utils import define_cache_dir

    if "optional" not in signature(loader.download_model).parameters:  # An older fastembed.
        return
    (model,) = (each for each in loader._list_supported_models() if each.model == name)
    loader.download_model(model, str(define_cache_dir()), optional=True)


def _load_onnx(name: str) -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if name == MINI_LM and all(m["model"] != name for m in TextEmbedding.list_supported_models()):
        # The quantised file is a quarter of the size, and finds as much.
        TextEmbedding.add_custom_model(
            name, PoolingType.MEAN, True, ModelSource(hf=name), 384, "onnx/model_quantized.onnx"
        )
    if name == MULTILINGUAL:
        _download(TextEmbedding, name)
    return TextEmbedding(name)


def _load_sentence_transformer(name: str) -> tuple[Any, threading.Lock]:
    from sentence_transformers import SentenceTransformer

    # Its tokenizer must not be used by two threads at once.
    return SentenceTransformer(name), threading.Lock()


def _load_cross_encoder(name: str) -> Callable[[str, list[str]], Iterable[float]]:
    from fastembed.rerank.cross_encoder import TextCrossEncoder

    onnx = _ONNX_CROSS_ENCODER if name == CROSS_ENCODER else name
    if any(each["model"] == onnx for each in TextCrossEncoder.list_supported_models()):
        try:
            _download(TextCrossEncoder, onnx)
            return partial(TextCrossEncoder(onnx).rerank, batch_size=_BATCH)
        except ValueError:  # The ONNX file is out of reach, but the original weights may not be.
            if not find_spec("sentence_transformers"):
                raise
    from sentence_transformers import CrossEncoder

    model, lock = CrossEncoder(name), threading.Lock()

    def score(query: str, texts: list[str]) -> Any:
        pairs = [(query, text) for text in texts]
        with lock:
            return model.predict(pairs, batch_size=_BATCH, show_progress_bar=False)

    return score


@dataclass(frozen=True)
class OnnxEmbedder:
    """One model that fastembed knows by name, whatever the memory's language.

    Args:
        name: The model.
        query_prefix: Text to put before each query. None means the model's own, for the families
            that are known to need one.
        text_prefix: Text to put before each entry, likewise.
    """

    name: str = MINI_LM
    query_prefix: str | None = None
    text_prefix: str | None = None

    async def embed(self, texts: list[str], *, query: bool) -> Any:
        """Embed some texts on a thread.

        Args:
            texts: The texts.
            query: Whether they are queries rather than entries.

        Returns:
            One vector for each text.

        Raises:
            ConfigurationError: The model did not load.
        """
        prefix = self.query_prefix if query else self.text_prefix
        if prefix is None:
            known = (pair for part, pair in _PREFIXES.items() if re.search(part, self.name.lower()))
            prefix = next(known, ("", ""))[not query]

        def run() -> Any:
            model = _loaded(_load_onnx, self.name, "memory")
            embed = model.query_embed if query else model.passage_embed
            return list(embed([prefix + text for text in texts], batch_size=_BATCH))

        return await asyncio.to_thread(run)


@dataclass(frozen=True)
class SentenceTransformerEmbedder:
    """Any sentence-transformers model. It needs the `transformers` extra.

    Args:
        name: The model, or its folder.
        query_prefix: Text to put before each query, such as E5's "query: ".
        text_prefix: Text to put before each entry.
    """

    name: str
    query_prefix: str | None = None
    text_prefix: str | None = None

    async def embed(self, texts: list[str], *, query: bool) -> Any:
        """Embed some texts on a thread.

        Args:
            texts: The texts.
            query: Whether they are queries rather than entries.

        Returns:
            One vector for each text.

        Raises:
            ConfigurationError: The model did not load.
        """

        def run() -> Any:
            model, lock = _loaded(_load_sentence_transformer, self.name, "transformers")
            encode = model.encode_query if query else model.encode_document
            prompt = self.query_prefix if query else self.text_prefix
            with lock:
                return encode(texts, prompt=prompt, batch_size=_BATCH, show_progress_bar=False)

        return await asyncio.to_thread(run)


@dataclass(frozen=True)
class CrossEncoderReranker:
    """A cross-encoder. One that fastembed does not list needs the `transformers` extra.

    Args:
        name: The model. The default reads only English.
    """

    name: str = CROSS_ENCODER

    async def score(self, query: str, texts: list[str]) -> Sequence[float]:
        """Rate some candidates on a thread.

        Args:
            query: The question.
            texts: The candidates.

        Returns:
            One number for each text, higher for a better answer.

        Raises:
            ConfigurationError: The model did not load.
        """

        def run() -> list[float]:
            score = _loaded(_load_cross_encoder, self.name, "transformers")
            return [float(each) for each in score(query, texts)]

        return await asyncio.to_thread(run)


class Multilingual:
    """Whether this process can load the multilingual model."""

    def __init__(self, _transport: object) -> None:
        self._loaded, self._failed_at = False, -inf
        self._lock = asyncio.Lock()

    @property
    def missing(self) -> bool:
        return not self._loaded and self._failed_at > -inf

    async def loads(self) -> bool:
        # Callers wait here and not on threads, which the English model needs meanwhile.
        async with self._lock:
            if not self._loaded and monotonic() - self._failed_at > _RETRY_SECONDS:
                try:
                    await OnnxEmbedder(MULTILINGUAL).embed(["."], query=True)
                    self._loaded = True
                except ConfigurationError:
                    if not self.missing:
                        log.warning(NO_MULTILINGUAL)
                    self._failed_at = monotonic()
        return self._loaded


def chosen_embedder(embedder: Embedder | Default | None) -> Embedder | None:
    """Check an `embedder=` argument."""
    if embedder is DEFAULT:
        return OnnxEmbedder()
    name = getattr(embedder, "name", None)
    if embedder is None or (isinstance(name, str) and name and hasattr(embedder, "embed")):
        return embedder
    raise ConfigurationError("`embedder` must have a `name` and `async embed(texts, *, query)`.")


def chosen_reranker(reranker: Reranker | Default | None) -> Reranker | None:
    """Check a `reranker=` argument."""
    if reranker is DEFAULT:
        return CrossEncoderReranker()
    if reranker is None or hasattr(reranker, "score"):
        return reranker
    raise ConfigurationError("`reranker` must have `async score(query, texts)`.")
