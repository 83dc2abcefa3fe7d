"""Embedders and rerankers. A model is loaded on first use, once in each process."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol, TypeAlias, runtime_checkable

from redstore.errors import ConfigurationError, missing_extra

LanguageModel: TypeAlias = Callable[[str], Awaitable[str]]

MINI_LM = "Xenova/all-MiniLM-L6-v2"
ENGLISH_ONLY = frozenset({MINI_LM, "sentence-transformers/all-MiniLM-L6-v2"})
_BATCH = 16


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
        """One vector for each text, as lists of numbers or as an array."""


@runtime_checkable
class Reranker(Protocol):
    """Reads a query together with each candidate."""

    async def score(self, query: str, texts: list[str]) -> Sequence[float]:
        """One number for each text, higher for a better answer, on any scale."""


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


def _load_onnx(name: str) -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if name == MINI_LM and all(m["model"] != name for m in TextEmbedding.list_supported_models()):
        # The quantised file is a quarter of the size, and finds as much.
        TextEmbedding.add_custom_model(
            name, PoolingType.MEAN, True, ModelSource(hf=name), 384, "onnx/model_quantized.onnx"
        )
    return TextEmbedding(name)


def _load_sentence_transformer(name: str) -> tuple[Any, threading.Lock]:
    from sentence_transformers import SentenceTransformer

    # Its tokenizer must not be used by two threads at once.
    return SentenceTransformer(name), threading.Lock()


def _load_cross_encoder(name: str) -> tuple[Any, threading.Lock]:
    from sentence_transformers import CrossEncoder

    return CrossEncoder(name), threading.Lock()


@dataclass(frozen=True)
class OnnxEmbedder:
    """The default embedder, or any other model that fastembed knows by name."""

    name: str = MINI_LM

    async def embed(self, texts: list[str], *, query: bool) -> Any:
        def run() -> Any:
            model = _loaded(_load_onnx, self.name, "memory")
            embed = model.query_embed if query else model.passage_embed
            return list(embed(texts, batch_size=_BATCH))

        return await asyncio.to_thread(run)


@dataclass(frozen=True)
class SentenceTransformerEmbedder:
    """Any sentence-transformers model, by name or folder. Some, such as E5, need the prefixes."""

    name: str
    query_prefix: str | None = None
    text_prefix: str | None = None

    async def embed(self, texts: list[str], *, query: bool) -> Any:
        def run() -> Any:
            model, lock = _loaded(_load_sentence_transformer, self.name, "transformers")
            encode = model.encode_query if query else model.encode_document
            prompt = self.query_prefix if query else self.text_prefix
            with lock:
                return encode(texts, prompt=prompt, batch_size=_BATCH, show_progress_bar=False)

        return await asyncio.to_thread(run)


@dataclass(frozen=True)
class CrossEncoderReranker:
    """The default reranker, or any other sentence-transformers cross-encoder."""

    name: str = "cross-encoder/ms-marco-MiniLM-L6-v2"

    async def score(self, query: str, texts: list[str]) -> Sequence[float]:
        def run() -> list[float]:
            model, lock = _loaded(_load_cross_encoder, self.name, "transformers")
            pairs = [(query, text) for text in texts]
            with lock:
                scores = model.predict(pairs, batch_size=_BATCH, show_progress_bar=False)
            return [float(score) for score in scores]

        return await asyncio.to_thread(run)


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
