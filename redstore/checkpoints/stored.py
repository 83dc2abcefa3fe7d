"""A checkpoint as the fields of its thread, and back."""

from typing import Any

from redstore import codec
from redstore.checkpoints import records
from redstore.checkpoints.records import Blob, Checkpoint, Loaded, escape, unescape


def check_size(channel: str, value: Blob) -> None:
    """Refuse a channel's value that is past the size limit."""
    codec.sized(value[1], f"The channel {channel!r}")


def load(reply: list[Any], key: bytes) -> Loaded:
    """A checkpoint from the reply of read.lua."""
    place, raw, links, values, batches = reply
    record = records.load_record(raw, key)
    ns, _, id = place.partition(b":")
    parent, *versions = links.split(b"\n")
    return Loaded(
        unescape(ns),
        unescape(id),
        unescape(parent) or None,
        record.body,
        record.metadata,
        {
            unescape(version.partition(b":")[0]): records.unpack(value, 2, key)
            for version, value in zip(filter(None, versions), values, strict=True)
            if value is not None
        },
        records.merge_writes(batches, key),
    )


def dump(checkpoint: Checkpoint, ns: bytes, place: bytes) -> tuple[list[bytes], list[bytes]]:
    """A checkpoint's fields with their values, and the fields of the values that it carries."""
    links, carried = [escape(checkpoint.parent or "")], []
    fields: list[bytes] = []
    for channel, version in checkpoint.versions.items():
        line = b"%b:%b" % (escape(channel), escape(version))
        if channel not in checkpoint.changed:
            links.append(line)
            if channel in checkpoint.filled:
                carried.append(b"value:%b:%b" % (ns, line))
        elif value := checkpoint.changed[channel]:
            check_size(channel, value)
            links.append(line)
            fields += b"value:%b:%b" % (ns, line), records.pack(value)
    heads = [(append.transcript, append.head) for append in checkpoint.appends]
    record = checkpoint.body, checkpoint.metadata, checkpoint.run, checkpoint.replayed, heads
    fields += b"checkpoint:" + place, records.pack(record), b"links:" + place, b"\n".join(links)
    if checkpoint.run:
        fields += records.run_field(checkpoint.run), b"1"
    for append in checkpoint.appends:
        if append.parent and append.shared:
            fork = b"%d %b" % (append.shared, escape(append.parent))
            fields += b"transcript:%b:%b" % (ns, escape(append.transcript)), fork
    return fields, carried


def dump_entries(checkpoint: Checkpoint, ns: bytes) -> list[bytes]:
    """The fields of the transcript entries that a checkpoint adds, with their values."""
    fields: list[bytes] = []
    for append in checkpoint.appends:
        name = escape(append.transcript)
        for number, entry in enumerate(append.entries, append.head - len(append.entries) + 1):
            packed = codec.sized(records.pack(entry), "A message")
            fields += records.entry_field(number, ns, name), packed
    return fields
