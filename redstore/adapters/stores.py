"""Checks the store that an adapter is given, so that a mistake shows where it was made."""

from redstore import InvalidValueError, Store


def async_store(store: object) -> Store:
    """The store, if it is one that can be awaited."""
    if not isinstance(store, Store):
        given = f"{type(store).__module__}.{type(store).__name__}"
        raise InvalidValueError(f"`store` is a {given}. Pass redstore.Store.from_url(...).")
    return store
