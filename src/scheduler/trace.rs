//! The events of a timeline trace, and the buffers that record them.
//!
//! Each thread appends to a shard that it seldom shares, and takes credits from the trace's budget
//! in batches, so recording a task writes no cache line that another worker uses.

use std::{
    ffi::CStr,
    hint::black_box,
    mem::{self, MaybeUninit},
    sync::{
        OnceLock,
        atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed},
    },
};

use crate::{
    error::Ending,
    heap::{try_box, try_collect},
    sync::{CachePadded, Mutex, SpinMutex},
    task::TaskId,
};

const SHARD_COUNT: usize = 64;
/// A shard takes this fraction of the remaining budget, which bounds what it can leave unused.
const BATCH_DIVISOR: usize = 1024;
const MAX_BATCH_SIZE: usize = 256;
const CHUNK_LEN: usize = 512;
/// Later chunks are allocated on demand, so that a generous limit does not exhaust the memory.
const MAX_PREALLOCATED_EVENT_COUNT: usize = 1 << 20;
const SAMPLE_INTERVAL_NS: i64 = 100_000;
const LABEL_CACHE_SIZE: usize = 31;

/// The thread that recorded an event.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Track {
    pub thread_id: u32,
    /// [`Track::NOT_A_WORKER`] for any other thread.
    pub worker_index: u32,
}

impl Track {
    pub const NOT_A_WORKER: u32 = u32::MAX;

    fn shard_index(self) -> usize {
        let is_worker = self.worker_index != Self::NOT_A_WORKER;
        (if is_worker { self.worker_index } else { self.thread_id }) as usize % SHARD_COUNT
    }
}

/// One run of a task, or the finish of a task that did not run.
pub struct TaskEvent {
    pub start_time: i64,
    pub end_time: i64,
    /// 0 if it is unknown.
    pub due_time: i64,
    pub function_address: usize,
    pub task_id: Option<TaskId>,
    pub track: Track,
    /// One more than its offset in `Events::labels`; 0 for no label.
    pub label_key: u32,
    /// `None` while the task runs.
    pub ending: Option<Ending>,
}

type Chunk = Vec<TaskEvent>;

fn allocate_chunk() -> Option<Chunk> {
    let mut chunk = Chunk::new();
    chunk.try_reserve_exact(CHUNK_LEN).ok().map(|()| chunk)
}

/// Returns empty chunks whose pages have been written. Otherwise page faults would be a third of
/// the cost of an event.
fn preallocate_chunks(event_count: usize) -> Option<Vec<Chunk>> {
    let chunk_count = event_count.min(MAX_PREALLOCATED_EVENT_COUNT).div_ceil(CHUNK_LEN);
    let mut chunks = try_collect((0..chunk_count).map(|_| Chunk::new()))?;
    for chunk in &mut chunks {
        *chunk = allocate_chunk()?;
        black_box(chunk.spare_capacity_mut()).fill_with(MaybeUninit::zeroed);
    }
    Some(chunks)
}

pub struct Dependency {
    pub dependency: TaskId,
    pub dependent: TaskId,
}

/// What one shard has recorded.
#[derive(Default)]
pub struct Events {
    /// Each has the capacity `CHUNK_LEN`, and all but the last are full.
    chunks: Vec<Chunk>,
    pub dependencies: Vec<Dependency>,
    pub dropped_count: u64,
    /// NUL-terminated copies, since a label may be freed or unloaded before the trace is written.
    labels: Vec<u8>,
}

impl Events {
    pub fn tasks(&self) -> impl Iterator<Item = &TaskEvent> {
        self.chunks.iter().flatten()
    }

    pub fn get_label(&self, key: u32) -> Option<&CStr> {
        CStr::from_bytes_until_nul(&self.labels[(key as usize).checked_sub(1)?..]).ok()
    }
}

#[derive(Default)]
struct Shard {
    /// The start time of the trace, which identifies it; `None` while there is none.
    trace_id: Option<i64>,
    credit_count: usize,
    next_sample_time: i64,
    events: Events,
    /// The keys of recent labels, by their address.
    label_cache: [u32; LABEL_CACHE_SIZE],
}

impl Shard {
    #[inline]
    fn take_credit(&mut self, budget: &AtomicUsize) -> Option<()> {
        if self.credit_count == 0 {
            let get_batch_size = |count: usize| (count / BATCH_DIVISOR).clamp(1, MAX_BATCH_SIZE);
            let take_batch = |count: usize| count.checked_sub(get_batch_size(count));
            self.credit_count =
                get_batch_size(budget.try_update(Relaxed, Relaxed, take_batch).ok()?);
        }
        self.credit_count -= 1;
        Some(())
    }

    /// Returns the key of a copy of `label`, or `None` if memory is exhausted.
    fn intern_label(&mut self, label: &CStr) -> Option<u32> {
        let key = &mut self.label_cache[label.as_ptr().addr() % LABEL_CACHE_SIZE];
        let (labels, text) = (&mut self.events.labels, label.to_bytes_with_nul());
        if *key == 0 || !labels[*key as usize - 1..].starts_with(text) {
            labels.try_reserve(text.len()).ok()?;
            *key = u32::try_from(labels.len() + 1).ok()?;
            labels.extend_from_slice(text);
        }
        Some(*key)
    }
}

/// Refers to the event of a task that is running.
#[derive(Clone, Copy)]
pub struct Span {
    trace_id: i64,
    shard_index: usize,
    event_index: usize,
    /// The caller should sample the pool's counters.
    pub needs_sample: bool,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: i64,
    pub queue_length: u64,
    pub thread_count: usize,
}

/// A trace. The pool's mutex protects it, and it has no events until it stops.
pub struct Trace {
    pub stop_time: Option<i64>,
    pub max_event_count: usize,
    pub samples: Vec<Sample>,
    pub dropped_sample_count: u64,
    pub shards: Vec<Events>,
    /// The recorder has them while the trace is in progress.
    spare_chunks: Vec<Chunk>,
}

impl Trace {
    /// Returns `None` if memory is exhausted.
    pub fn new(max_event_count: usize) -> Option<Box<Self>> {
        try_box(Self {
            stop_time: None,
            max_event_count,
            samples: Vec::new(),
            dropped_sample_count: 0,
            shards: try_collect((0..SHARD_COUNT).map(|_| Events::default()))?,
            spare_chunks: preallocate_chunks(max_event_count)?,
        })
    }

    /// Records the counters. Of a rapid series of queue lengths, it keeps only the first and last.
    pub fn add_sample(&mut self, sample: Sample) {
        let is_full = self.samples.len() >= self.max_event_count;
        match self.samples.as_mut_slice() {
            [.., last]
                if last.thread_count == sample.thread_count
                    && last.queue_length == sample.queue_length => {}
            [.., previous, last]
                if sample.time - previous.time < SAMPLE_INTERVAL_NS
                    && previous.thread_count == last.thread_count
                    && last.thread_count == sample.thread_count =>
            {
                *last = sample;
            }
            _ => match !is_full && self.samples.try_reserve(1).is_ok() {
                true => self.samples.push(sample),
                false => self.dropped_sample_count += 1,
            },
        }
    }
}

/// A shard's mutex is taken after the pool's, and before that of `spare_chunks`.
#[derive(Default)]
pub struct Recorder {
    /// Allocated by the first trace.
    shards: OnceLock<Vec<CachePadded<SpinMutex<Shard>>>>,
    /// The number of events that the shards may still claim.
    budget: AtomicUsize,
    spare_chunks: Mutex<Vec<Chunk>>,
}

impl Recorder {
    /// Starts a trace, under the pool's mutex. Returns `None` if memory is exhausted.
    pub fn start(&self, trace: &mut Trace) -> Option<()> {
        if self.shards.get().is_none() {
            let _ = self.shards.set(try_collect((0..SHARD_COUNT).map(|_| CachePadded::default()))?);
        }
        mem::swap(&mut trace.spare_chunks, &mut *self.spare_chunks.lock());
        self.budget.store(trace.max_event_count, Relaxed);
        static NEXT_TRACE_ID: AtomicI64 = AtomicI64::new(0);
        let trace_id = NEXT_TRACE_ID.fetch_add(1, Relaxed);
        self.shards.get()?.iter().for_each(|shard| shard.lock().trace_id = Some(trace_id));
        Some(())
    }

    /// Moves the events into `trace`, under the pool's mutex.
    pub fn stop(&self, trace: &mut Trace) {
        for (events, shard) in trace.shards.iter_mut().zip(self.shards.get().into_iter().flatten())
        {
            *events = mem::take(&mut *shard.lock()).events;
        }
        trace.spare_chunks = mem::take(&mut *self.spare_chunks.lock());
    }

    /// Calls `append` if the budget allows one more event, and otherwise counts the event as dropped.
    #[inline]
    fn record<R>(&self, track: Track, append: impl FnOnce(&mut Shard) -> Option<R>) -> Option<R> {
        let mut shard = self.shards.get()?[track.shard_index()].lock();
        shard.trace_id?;
        let result = shard.take_credit(&self.budget).and_then(|()| append(&mut shard));
        shard.events.dropped_count += u64::from(result.is_none());
        result
    }

    #[inline]
    pub fn record_task(&self, mut event: TaskEvent, label: Option<&CStr>) -> Option<Span> {
        let shard_index = event.track.shard_index();
        self.record(event.track, |shard| {
            let chunks = &mut shard.events.chunks;
            if chunks.last().is_none_or(|chunk| chunk.len() == CHUNK_LEN) {
                chunks.try_reserve(1).ok()?;
                let spare_chunk = self.spare_chunks.lock().pop();
                chunks.push(spare_chunk.or_else(allocate_chunk)?);
            }
            if let Some(label) = label {
                event.label_key = shard.intern_label(label)?;
            }
            let needs_sample = event.start_time >= shard.next_sample_time;
            if needs_sample {
                shard.next_sample_time = event.start_time + SAMPLE_INTERVAL_NS;
            }
            let (chunk, full_chunks) = shard.events.chunks.split_last_mut()?;
            let event_index = full_chunks.len() * CHUNK_LEN + chunk.len();
            chunk.push(event);
            Some(Span { trace_id: shard.trace_id?, shard_index, event_index, needs_sample })
        })
    }

    pub fn record_dependency(&self, track: Track, dependency: Dependency) {
        self.record(track, |shard| {
            let dependencies = &mut shard.events.dependencies;
            dependencies.try_reserve(1).ok().map(|()| dependencies.push(dependency))
        });
    }

    /// Completes the event of `span`, unless its trace has stopped.
    #[inline]
    pub fn end_span(&self, span: Span, end_time: i64, ending: Ending) {
        let Some(shards) = self.shards.get() else { return };
        let mut shard = shards[span.shard_index].lock();
        if shard.trace_id == Some(span.trace_id) {
            let event = &mut shard.events.chunks[span.event_index / CHUNK_LEN]
                [span.event_index % CHUNK_LEN];
            (event.end_time, event.ending) = (end_time, Some(ending));
        }
    }

    /// Completes the event of the task inside which a thread has exited.
    pub fn fail_open_span(&self, track: Track, end_time: i64) {
        let Some(shards) = self.shards.get() else { return };
        let mut shard = shards[track.shard_index()].lock();
        let mut own_events =
            shard.events.chunks.iter_mut().flatten().rev().filter(|event| event.track == track);
        if let Some(event) = own_events.find(|event| event.ending.is_none()) {
            (event.end_time, event.ending) = (end_time, Some(Ending::Failed));
        }
    }
}
