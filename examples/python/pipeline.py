"""A pipeline that reads, compresses and writes pages in constant memory.

Each stage applies backpressure to the previous one, so a slow writer slows the reader.
"""

from __future__ import annotations

import gzip
import tempfile
from collections.abc import Iterator

import bobbin

PAGE_COUNT = 500


def read_pages() -> Iterator[bytes]:
    for number in range(PAGE_COUNT):
        yield f"page {number}\n".encode() * 200


def main() -> None:
    with tempfile.TemporaryFile() as archive:
        failures: list[BaseException] = []

        def record_failure(_fn: object, error: BaseException | None) -> None:
            if error is not None:
                failures.append(error)

        compressors = bobbin.ThreadPoolExecutor()
        # One worker keeps the order, and a full queue makes submit wait.
        writer = bobbin.ThreadPoolExecutor(
            1, queue_capacity=8, rejection="block", after_task=record_failure
        )
        with compressors, writer:
            # At most 16 pages are read ahead of this loop.
            for block in compressors.map(gzip.compress, read_pages(), buffersize=16):
                writer.submit(archive.write, block)

        archive.seek(0)
        if failures or gzip.decompress(archive.read()) != b"".join(read_pages()):
            raise SystemExit(f"the archive is corrupt: {failures}")
        print(f"{writer.stats().completed} pages written in order, in {archive.tell()} bytes")


if __name__ == "__main__":
    main()
