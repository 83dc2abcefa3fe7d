"""Resume tokens: 256 random bits, and a masked bucket that leads to the session's partition."""

import os
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import sha256

from redstore.keys import BUCKETS, bucket_of

_TOKEN = re.compile(r"[A-Za-z0-9_-]{48}")


def _mask(secret: bytes) -> int:
    return int.from_bytes(sha256(secret).digest()[:4])


def new_token(id: bytes) -> str:
    """A fresh token for the session `id`."""
    secret = os.urandom(32)
    return urlsafe_b64encode(secret + (bucket_of(id) ^ _mask(secret)).to_bytes(4)).decode()


def bucket_in(token: object) -> int | None:
    """The bucket of a token's session, or None if this is no token of ours."""
    if not isinstance(token, str) or not _TOKEN.fullmatch(token):
        return None
    raw = urlsafe_b64decode(token)
    bucket = int.from_bytes(raw[32:]) ^ _mask(raw[:32])
    return bucket if bucket < BUCKETS else None


def digest(token: str) -> bytes:
    """All that Redis knows of a token."""
    return sha256(token.encode()).hexdigest().encode()
