"""Leases and the wait queue, as admin sees them. See redstore/records.py."""

import re
from dataclasses import dataclass

from redstore import codec
from redstore.records import READS, Declaration


@dataclass(frozen=True)
class Holder:
    """The process that has the lease. `expires_in` is negative once it has stopped renewing."""

    host: str
    pid: int | None
    held_for: float
    expires_in: float
    # The kind of worker, if a handler holds it, and why its commit will be refused, if it will.
    kind: str | None
    void: str | None


def load_holder(flat: list[bytes], micros: int) -> Holder:
    """From the hash of a lease, and the server's time."""
    lease = {name.decode(): it.decode(errors="replace") for name, it in codec.pairs(flat).items()}
    who = re.fullmatch(r"(.*) \(pid (\d+)\)", lease.get("holder", ""))
    return Holder(
        who[1] if who else lease.get("holder", ""),
        int(who[2]) if who else None,
        max(0, micros / 1e6 - float(lease.get("since", 0)) / 1000),
        float(lease.get("until", 0)) / 1000 - micros / 1e6,
        lease.get("kind"),
        lease.get("void"),
    )


DECLARED = Declaration(
    transient=["lease", "line", "waiting"],
    counts=["turns"],
    reads={"lease": READS["hash"], "line": READS["zset"]},
)
