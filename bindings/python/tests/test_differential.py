"""Random programs give the same results on the standard executor and on bobbin's.

Each program is deterministic on the standard executor. Its pool has a worker for every task that
can wait at one time, plus one, so it finishes there, and tasks still queue behind each other.
"""

import asyncio
import concurrent.futures
import contextvars
import random
import threading

import pytest
from support import Latch

import bobbin

SEEDS = range(150)
MAX_DEPTH = 3
OWNER = contextvars.ContextVar("owner", default=None)


class TaskError(Exception):
    pass


class TaskExit(BaseException):
    pass


class Task:
    """A random tree of tasks."""

    def __init__(self, generator, name, depth):
        child_count = generator.randrange(4) if depth < MAX_DEPTH else 0
        self.name = name
        self.children = [Task(generator, f"{name}.{n}", depth + 1) for n in range(child_count)]
        self.wait_method = generator.choice(sorted(WAIT_METHODS))
        self.error_type = generator.choice([None] * 6 + [TaskError, TaskExit])
        self.uses_event_loop = generator.random() < 0.2

    def count_waiters(self):
        return bool(self.children) + sum(child.count_waiters() for child in self.children)


def describe(future):
    if future.cancelled():
        return "cancelled"
    error = future.exception()
    return future.result() if error is None else repr(error)


def wait_by_result(run, children):
    return [describe(future) for future in run.submit_all(children)]


def wait_in_reverse(run, children):
    return [describe(future) for future in reversed(run.submit_all(children))]


def wait_by_map(run, children):
    return list(run.pool.map(run.execute_catching, children))


def wait_by_as_completed(run, children):
    return sorted(repr(describe(it)) for it in run.module.as_completed(run.submit_all(children)))


def wait_by_first_completed(run, children):
    futures = remaining = run.submit_all(children)
    while remaining:
        done, remaining = run.module.wait(remaining, return_when="FIRST_COMPLETED")
        assert done
    return [(future.done(), describe(future)) for future in futures]


def wait_by_callback(run, children):
    futures, semaphore = run.submit_all(children), threading.Semaphore(0)
    for future in futures:
        future.add_done_callback(lambda _: semaphore.release())
    return [(semaphore.acquire(), describe(future), future.cancel()) for future in futures]


WAIT_METHODS = {name: value for name, value in globals().items() if name.startswith("wait_")}


class Run:
    """One execution of a program, with the executor and wait functions of `module`."""

    def __init__(self, module, worker_count):
        self.module, self.local, self.executed = module, threading.local(), []
        self.pool = module.ThreadPoolExecutor(worker_count, initializer=self.initialize)

    def initialize(self):
        self.local.owner = "initializer"
        OWNER.set("initializer")

    def submit_all(self, tasks):
        return [self.pool.submit(self.execute, task) for task in tasks]

    def execute_catching(self, task):
        try:
            return self.execute(task)
        except (TaskError, TaskExit) as error:
            return repr(error)

    def execute(self, task):
        """Returns the per-thread state that the task saw, and the results of its children."""

        def wait():
            return WAIT_METHODS[task.wait_method](self, task.children)

        async def wait_in_loop():
            return wait()

        self.executed.append(task.name)
        state_before = (self.local.owner, OWNER.get(), asyncio._get_running_loop())
        self.local.owner, token = task.name, OWNER.set(task.name)
        try:
            results = asyncio.run(wait_in_loop()) if task.uses_event_loop else wait()
            if task.error_type is not None:
                raise task.error_type(task.name, state_before, results)
            return state_before, results, self.local.owner, OWNER.get()
        finally:
            self.local.owner = state_before[0]
            OWNER.reset(token)


def run_program(module, seed):
    generator = random.Random(seed)
    roots = [Task(generator, f"root{n}", 0) for n in range(generator.randint(1, 3))]
    leaves = [Task(generator, f"leaf{n}", MAX_DEPTH) for n in range(generator.randrange(8))]
    worker_count = sum(root.count_waiters() for root in roots) + 1
    run, latch, callback_order = Run(module, worker_count), Latch(), []
    log = [describe(future) for future in run.submit_all(roots)]

    # Every worker is blocked, so cancellation and shutdown race with no task's start.
    blockers = []
    while len(blockers) < worker_count:
        blockers.append(run.pool.submit(latch))
        # The standard executor overcounts idle workers; each submit corrects the count by one.
        while not (blockers[-1].running() or len(run.pool._threads) == worker_count):
            run.pool.submit(int).cancel()
    latch.wait_for_entries(worker_count)
    queued = run.submit_all(leaves)
    for future in queued:
        future.add_done_callback(lambda it: callback_order.append(queued.index(it)))
    for future in queued + blockers[:1]:
        if generator.random() < 0.4:
            log.append((future.cancel(), future.running(), future.done()))
    run.pool.shutdown(wait=False, cancel_futures=generator.random() < 0.5)
    log.append(list(callback_order))
    with pytest.raises(RuntimeError) as rejection:
        run.pool.submit(int)
    latch.open()
    run.pool.shutdown()
    log += [repr(rejection.value), sorted(callback_order), sorted(run.executed)]
    return log + [describe(future) for future in queued + blockers]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program_matches_standard_executor(seed):
    assert run_program(bobbin, seed) == run_program(concurrent.futures, seed)
