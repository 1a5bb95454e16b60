"""Reads batch headers from a partition's files, to see what a broker really stored."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")

# The length, the attributes and the record count, out of the 61 bytes that open a batch.
HEADER = struct.Struct(">8x i 9x h 34x i")
BYTES_BEFORE_LENGTH_COUNTS = 12
CODEC_BITS = 0b111


@dataclass(frozen=True)
class Batch:
    size_bytes: int
    codec: str
    records: int


def stored_batches(partition_dir: Path) -> Iterator[Batch]:
    for segment in sorted(partition_dir.glob("*.log")):
        with segment.open("rb") as file:
            while header := file.read(HEADER.size):
                if not any(header):
                    break  # Space that a running broker has allocated ahead.
                length, attributes, records = HEADER.unpack(header)
                size_bytes = BYTES_BEFORE_LENGTH_COUNTS + length
                yield Batch(size_bytes, CODECS[attributes & CODEC_BITS], records)
                file.seek(file.tell() - HEADER.size + size_bytes)
