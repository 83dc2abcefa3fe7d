"""The calls of one write to a server, and what to do with each of its replies."""

from collections import deque
from operator import attrgetter
from typing import Any

import hiredis
from redis.exceptions import NoScriptError, ReadOnlyError, RedisError, ResponseError

from redstore.transport import faults
from redstore.transport.calls import Call, Dispatcher

_PAYLOAD = attrgetter("payload")
_WAIT_MILLIS = 1000
_SLOWEST_BYTES_PER_SECOND = 1_000_000
_SOCKET_BUFFER_BYTES = 8_000_000  # We cannot see these leave the kernel.


class Pipeline:
    """With `replicas`, a WAIT follows the calls, and the replies to writes are held for it."""

    endless = False
    # Whether the primary may have been replaced, which only connecting anew can show.
    replaced = False
    # Whether a reply came from a proxy, which may have lost this connection's server.
    suspect = False

    def __init__(self, client: Dispatcher, calls: list[Call]) -> None:
        self._client = client
        self._calls = deque(calls)  # Those whose reply has yet to come.
        self.first = calls[0]
        self._unconfirmed: list[tuple[Call, Any]] = []
        self.unloaded: list[Call] = []
        self.data = b"".join(map(_PAYLOAD, calls))
        replicas = client.settings.replicas
        self.confirm = replicas and any(call.writes for call in calls)
        if self.confirm:
            self.data += hiredis.pack_command(("WAIT", replicas, _WAIT_MILLIS))  # type: ignore[arg-type]

    def take(self, reply: Any) -> bool:
        """Act on the next reply, which may be an error. Returns whether it was the last."""
        calls = self._calls
        if not calls:
            self._take_wait(reply)
            return True
        call = calls[0]
        if isinstance(reply, RedisError):
            self._take_error(call, reply)
        elif self.confirm and call.writes:
            self._unconfirmed.append((call, reply))
        else:
            self._client.answer(call, reply)
        calls.popleft()
        return not (calls or self.confirm)

    def unanswered(self) -> list[Call]:
        """The calls whose fate is unknown if the connection breaks now."""
        return [*(call for call, _ in self._unconfirmed), *self._calls]

    def timeout(self) -> float:
        """How long the connection may be silent. It doubles with each stall of the first call."""
        first, settings = self.first, self._client.settings
        seconds = (settings.urgent_stall if first.urgent else settings.stall) * (1 << first.stalls)
        seconds += min(len(self.data), _SOCKET_BUFFER_BYTES) / _SLOWEST_BYTES_PER_SECOND
        return seconds + (_WAIT_MILLIS / 1000 if self.confirm else 0)

    def _lacks_replicas(self) -> None:
        # It may be cut off and replaced. A Cluster node would say so itself.
        self.replaced |= self._client.settings.address.topology != "cluster"

    def _take_error(self, call: Call, error: RedisError) -> None:
        if not isinstance(error, ResponseError):
            raise error  # Such as LOADING, which redis-py counts as a broken connection.
        if isinstance(error, NoScriptError):
            self.unloaded.append(call)
            return
        if faults.is_unknown(error):
            self.suspect = True
            self._client.disconnected([call], error)
            return
        self.replaced |= isinstance(error, ReadOnlyError)
        if str(error).startswith("NOREPLICAS"):
            self._lacks_replicas()
        self._client.refused(call, error)

    def _take_wait(self, copies: Any) -> None:
        wanted = self._client.settings.replicas
        refused = isinstance(copies, RedisError)
        if refused and (not isinstance(copies, ResponseError) or faults.is_unknown(copies)):
            raise copies
        if refused or copies < wanted:
            self._lacks_replicas()
        writes, self._unconfirmed = self._unconfirmed, []
        for call, reply in writes:
            if refused:
                call.unanswered += 1  # The write ran; it was WAIT that was refused.
                self._client.refused(call, copies)
            elif copies < wanted:
                error = TimeoutError(f"{copies} of {wanted} replicas have the write")
                self._client.disconnected([call], error)
            else:
                self._client.answer(call, reply)
