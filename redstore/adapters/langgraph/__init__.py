"""A checkpointer and a store for LangGraph."""

from redstore.errors import missing_extra

try:
    from redstore.adapters.langgraph.saver import RedstoreSaver
    from redstore.adapters.langgraph.store import RedstoreStore
except ModuleNotFoundError as error:
    raise missing_extra("langgraph", "The LangGraph adapter") from error

__all__ = ["RedstoreSaver", "RedstoreStore"]
