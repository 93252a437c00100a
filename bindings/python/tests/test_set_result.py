"""Races set_result against the task's return, suspending either thread at each line."""

import itertools
import sys
import threading

from support import Latch

import bobbin

# Bounds a suspension, because the other thread may need a lock that the suspended one holds.
SUSPEND_SECONDS = 0.02


class Race:
    def __init__(self, pool, line):
        self.pool, self.line, self.lines, self.stopped = pool, line, itertools.count(), False
        self.latch, self.seen = Latch(), []

    def start(self, last_step=int):
        def task():
            self.latch()
            last_step()
            return "returned"

        self.future = self.pool.submit(task)
        self.future.add_done_callback(lambda future: self.seen.append(future.result()))
        self.latch.wait_for_entries()

    def create_tracer(self, on_line):
        def trace(_frame, event, _arg):
            if event == "line" and next(self.lines) == self.line:
                self.stopped = True
                on_line()
            return trace

        return trace

    def set_result(self):
        try:
            self.future.set_result("set")
            self.winner = "set"
        except bobbin.InvalidStateError:
            self.winner = "returned"

    def check(self):
        self.latch.open()
        self.pool.wait_idle()
        assert (self.future.result(), self.seen) == (self.winner, [self.winner])


def suspend_setter(race):
    race.start()
    sys.settrace(
        race.create_tracer(lambda: (race.latch.open(), race.pool.wait_idle(SUSPEND_SECONDS)))
    )
    try:
        race.set_result()
    finally:
        sys.settrace(None)


def suspend_worker(race):
    setter = threading.Thread(target=race.set_result)
    trace = race.create_tracer(lambda: (setter.start(), setter.join(SUSPEND_SECONDS)))

    def trace_task_caller():
        sys.settrace(lambda *_: None)
        sys._getframe(2).f_trace = trace

    race.start(trace_task_caller)
    race.latch.open()
    race.pool.wait_idle()
    if race.stopped:
        setter.join()
    else:
        race.set_result()


def generate_winners(pool, stop):
    for line in itertools.count():
        race = Race(pool, line)
        stop(race)
        race.check()
        if not race.stopped:
            return
        yield race.winner


def test_race_has_one_winner_at_each_line_of_set_result(create_pool):
    assert len(list(generate_winners(create_pool(1), suspend_setter))) > 10


def test_race_has_one_winner_at_each_line_of_worker(create_pool):
    assert len(list(generate_winners(create_pool(1), suspend_worker))) > 5
