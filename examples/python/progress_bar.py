"""Shows a tqdm progress bar that keeps advancing while a few slow items are in progress."""

from __future__ import annotations

import sys
import time

from tqdm import tqdm

import bobbin

ITEM_COUNT = 200


def download(index: int) -> int:
    """Simulates a request, one in 50 of which is slow, and returns its size in bytes."""
    time.sleep(0.2 if index % 50 == 0 else 0.002)
    return 1000 + index


def main() -> None:
    with bobbin.ThreadPoolExecutor(8) as pool:
        sizes = pool.map_unordered(download, range(ITEM_COUNT))
        total_size = sum(tqdm(sizes, total=ITEM_COUNT, file=sys.stdout))
    print(f"downloaded {total_size} bytes")


if __name__ == "__main__":
    main()
