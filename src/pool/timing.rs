//! Timing tasks, for the latency histograms and for the timeline trace. All of it is behind
//! `StateFlags::MEASURES_LATENCY`, which either of the two sets.

use std::{cell::Cell, sync::atomic::Ordering::Relaxed};

use super::{
    Pool,
    activity::Worker,
    current, monitor,
    state::{StateFlags, StateGuard},
};
use crate::{
    error::{Ending, Error, Result, ensure, error},
    scheduler::trace::{Dependency, Sample, Span, TaskEvent, Trace, Track},
    sync::const_thread_local,
    sys::{clock, thread},
    task::{
        ClaimedTask, Label, TaskHeader,
        context::{self, Context},
    },
};

/// A run that is being timed. It has no destructor, since `pthread_exit` may unwind its frame.
#[derive(Clone, Copy)]
pub struct Timing {
    /// `None` without `measure_latency`.
    pub start_time: Option<i64>,
    span: Option<Span>,
}

impl Pool {
    #[inline(never)]
    pub(super) fn start_timing(&self, context: &Context, task: &mut ClaimedTask) -> Timing {
        let (flags, now) = (self.flags(), clock::now());
        let span = match flags.any(StateFlags::IS_TRACING) {
            true => self.record_task(current::get_worker(context), task, now, None),
            false => None,
        };
        Timing { start_time: flags.any(StateFlags::HAS_HISTOGRAMS).then_some(now), span }
    }

    /// `worker` is this thread, if the run is counted in a worker's own counters.
    #[inline(never)]
    pub(super) fn finish_timing(
        &self,
        timing: &Timing,
        task: &ClaimedTask,
        ending: Ending,
        worker: Option<&Worker>,
    ) {
        if self.generation.has_forked() {
            return;
        }
        let now = clock::now();
        if let Some(span) = timing.span {
            self.recorder.end_span(span, now, ending);
        }
        let Some(start_time) = timing.start_time else { return };
        if now >= self.latency_interval_end.load(Relaxed) {
            self.start_latency_interval(now);
        }
        let wait_ns = task.submit_time().map(|submit_time| start_time - submit_time);
        let _state = worker.is_none().then(|| self.lock());
        let counters = worker.map_or(&self.counters.tasks, Worker::counters);
        counters.record_latency(wait_ns, now - start_time);
    }

    /// If memory is exhausted, the next task tries again.
    #[cold]
    fn start_latency_interval(&self, now: i64) {
        let mut state = self.lock();
        if now >= self.latency_interval_end.load(Relaxed)
            && let Some(totals) = monitor::sum_latencies(&state)
        {
            let end_time = state.latency_window.start_interval(now, totals);
            self.latency_interval_end.store(end_time, Relaxed);
        }
    }

    #[inline]
    fn is_tracing(&self) -> bool {
        self.flags().any(StateFlags::IS_TRACING) && !self.generation.has_forked()
    }

    /// It must precede the task's callbacks, which may free its label.
    #[inline]
    fn record_task(
        &self,
        worker: Option<&Worker>,
        task: &mut ClaimedTask,
        now: i64,
        ending: Option<Ending>,
    ) -> Option<Span> {
        self.generation.check().ok()?;
        let event = TaskEvent {
            start_time: now,
            end_time: now,
            due_time: task.submit_time().unwrap_or(0),
            function_address: task.call().function as usize,
            task_id: task.header().map(TaskHeader::id),
            track: get_track(worker),
            label_key: 0,
            ending,
        };
        let label = task.header().and_then(TaskHeader::label).and_then(Label::text);
        let span = self.recorder.record_task(event, label)?;
        if span.needs_sample {
            self.lock().sample_counters();
        }
        Some(span)
    }

    /// Records a task that finishes without running. No lock may be held.
    #[inline(never)]
    pub(super) fn trace_unrun(&self, task: &mut ClaimedTask, ending: Ending) {
        if self.is_tracing() {
            context::with_current(|context| {
                let worker = current::find_worker_in(context, self);
                self.record_task(worker, task, clock::now(), Some(ending));
            });
        }
    }

    /// Records the dependencies of a new task that are tasks of this pool.
    #[inline]
    pub(super) fn trace_dependencies(&self, task: &TaskHeader, dependencies: &[&TaskHeader]) {
        if self.is_tracing() {
            for dependency in dependencies.iter().filter(|other| other.pool() == self.id()) {
                let dependency = Dependency { dependency: dependency.id(), dependent: task.id() };
                self.recorder.record_dependency(get_track(None), dependency);
            }
        }
    }

    /// Records that `worker`'s thread has exited inside a task.
    pub(super) fn trace_thread_exit(&self, worker: &Worker) {
        if self.is_tracing() {
            self.recorder.fail_open_span(get_track(Some(worker)), clock::now());
        }
    }

    /// Starts a trace, and discards any that could not be written.
    pub fn start_trace(&self, max_event_count: usize) -> Result<()> {
        const NO_MEMORY: Error = error!(NoMemory, "out of memory for a trace");
        self.generation.check()?;
        ensure!(max_event_count > 0, "max_event_count ({}) must be positive", max_event_count);
        let mut trace = Trace::new(max_event_count).ok_or(NO_MEMORY)?;
        let mut state = self.lock();
        ensure!(!state.is_tracing(), "a trace is already in progress; write it first");
        self.recorder.start(&mut trace).ok_or(NO_MEMORY)?;
        let unwritten = state.trace.replace(trace);
        drop((state, unwritten));
        Ok(())
    }

    /// Stops the trace, and passes it to `write` with no lock held. Keeps it if that fails.
    pub fn consume_trace(&self, write: impl FnOnce(&Trace) -> Result<()>) -> Result<()> {
        let mut state = self.lock_unless_forked()?;
        state.sample_counters();
        let mut trace = state.trace.take().ok_or(error!(Invalid, "no trace has been started"))?;
        if trace.stop_time.is_none() {
            self.recorder.stop(&mut trace);
            trace.stop_time = Some(clock::now());
        }
        drop(state);
        write(&trace).inspect_err(|_| _ = self.lock().trace.get_or_insert(trace))
    }
}

impl StateGuard<'_> {
    /// Adds the queue length and the thread count to the trace, if one is in progress.
    #[cold]
    pub(super) fn sample_counters(&mut self) {
        let (queue_length, thread_count) =
            (self.pool.queue.task_count(), self.registry.live_count());
        if let Some(trace) = self.trace.as_mut().filter(|trace| trace.stop_time.is_none()) {
            trace.add_sample(Sample { time: clock::now(), queue_length, thread_count });
        }
    }
}

#[inline]
fn get_track(worker: Option<&Worker>) -> Track {
    const_thread_local! {
        static THREAD_ID: Cell<u64> = Cell::new(0);
    }
    if let Some(worker) = worker {
        let thread_id = worker.thread_id.load(Relaxed) as u32;
        return Track { thread_id, worker_index: worker.index as u32 };
    }
    // The cache saves a system call for each task that its submitter runs.
    THREAD_ID.with(|thread_id| {
        if thread_id.get() == 0 {
            thread_id.set(thread::current_id());
        }
        Track { thread_id: thread_id.get() as u32, worker_index: Track::NOT_A_WORKER }
    })
}
