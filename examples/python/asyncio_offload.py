"""An event loop whose default executor grows for a burst, rejects excess load, and shrinks."""

from __future__ import annotations

import asyncio
import time

import bobbin


def query_database() -> None:
    time.sleep(0.02)  # Simulates a blocking driver.


async def handle_request() -> int:
    try:
        await asyncio.to_thread(query_database)
    except bobbin.RejectedError:
        return 503
    return 200


async def main() -> None:
    pool = bobbin.ThreadPoolExecutor(8, core_workers=1, keep_alive=0.05, queue_capacity=16)
    asyncio.get_running_loop().set_default_executor(pool)

    statuses = await asyncio.gather(*(handle_request() for _ in range(40)))
    print(f"served {statuses.count(200)} requests and rejected {statuses.count(503)}")

    while pool.stats().threads > 1:
        await asyncio.sleep(0.01)
    print(f"the pool grew to {pool.stats().largest} threads and shrank to {pool.stats().threads}")


if __name__ == "__main__":
    asyncio.run(main())
