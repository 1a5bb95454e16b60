"""Reads batch headers from a partition's files, to see what a broker really stored."""

import hashlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")

# The base offset, the length, the attributes and the record count, out of the 61 bytes that open a batch.
HEADER = struct.Struct(">q i 9x h 34x i")
BYTES_BEFORE_LENGTH_COUNTS = 12
CODEC_BITS = 0b111


@dataclass(frozen=True)
class Batch:
    size_bytes: int
    codec: str
    records: int
    next_offset: int


def stored_batches(partition_dir: Path, last_segments: int = 0) -> Iterator[Batch]:
    """Of every segment, or of so many at the end."""
    for segment in sorted(partition_dir.glob("*.log"))[-last_segments:]:
        with segment.open("rb") as file:
            while len(header := file.read(HEADER.size)) == HEADER.size:
                if not any(header):
                    break  # Space that a running broker has allocated ahead.
                base_offset, length, attributes, records = HEADER.unpack(header)
                size_bytes = BYTES_BEFORE_LENGTH_COUNTS + length
                yield Batch(size_bytes, CODECS[attributes & CODEC_BITS], records, base_offset + records)
                file.seek(file.tell() - HEADER.size + size_bytes)


def batch_digests(partition_dir: Path) -> Iterator[bytes]:
    """One for each batch, over all its bytes, whichever segment holds it."""
    for segment in sorted(partition_dir.glob("*.log")):
        with segment.open("rb") as file:
            while any(head := file.read(BYTES_BEFORE_LENGTH_COUNTS)):
                yield hashlib.sha256(head + file.read(int.from_bytes(head[8:]))).digest()
