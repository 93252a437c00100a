//! Parallel loops. A loop is one fork that is offered to several workers. Each thread that takes it
//! becomes a *participant*, with a slot of its own, and claims chunks until none is left.

use std::{ffi::c_void, mem, ops::Range};

use crate::{
    error::{Ending, Result, ensure},
    fork_join::AbortOnUnwind,
    pool::{
        Pool, current,
        fork_scope::{ForkScope, with_fork_scope},
    },
    sync::{AtomicBool, AtomicPtr, AtomicUsize, CachePadded, Ordering::Relaxed},
    sys::clock,
    task::{context::Context, fork::Fork},
};

/// With an automatic grain, chunks grow until they take this long, which hides the cost of timing them.
const TARGET_CHUNK_NS: f64 = 2_000.0;
/// They shrink to this near the end of a partition, so that the threads finish together.
const MIN_CHUNK_NS: f64 = 500.0;
/// No chunk is more than this fraction of a thread's share, since its items may be the expensive ones.
const MIN_CHUNKS_PER_THREAD: usize = 8;
/// Nor do chunks grow faster than this, since the last one's items may have been cheap.
const MAX_CHUNK_GROWTH: usize = 32;
/// A shorter loop is not worth more threads than CPUs, even if its body blocks.
const OVERSUBSCRIPTION_NS: f64 = 1_000_000.0;
/// With fewer items for each thread, one blocking item matters too much to start with fewer threads.
const MIN_ITEMS_PER_THREAD: usize = 64;
const MAX_PARTITION_COUNT: usize = 8;

/// Calls `body(slot, chunk)` on chunks that cover `range` once, with at most `slot_count` running at
/// a time. `body` must not unwind. Returns the loop's outcome.
pub fn parallel_for(
    pool: &Pool,
    range: Range<usize>,
    grain: usize,
    slot_count: usize,
    body: &(dyn Fn(usize, Range<usize>) + Sync),
) -> Result<Ending> {
    ensure!(range.start <= range.end, "begin ({}) exceeds end ({})", range.start, range.end);
    ensure!(slot_count >= 1, "slot_count ({}) must be at least 1", slot_count);
    with_fork_scope(pool, |context, scope| {
        let cpu_limit = pool.thread_settings.cpu_count.max(2);
        let is_worker = current::get_worker(context).is_some();
        let mut max_count = (scope.worker_limit + usize::from(!is_worker)).min(slot_count);
        // In a pool that is sized for computing, the caller takes one of the CPUs.
        if grain == 0 && scope.worker_limit <= pool.thread_settings.cpu_count {
            max_count = max_count.min(cpu_limit);
        }
        max_count = max_count.min(range.len().div_ceil(grain.max(1))).max(1);
        let is_timed = grain == 0 && range.len() >= MIN_ITEMS_PER_THREAD * max_count;
        let initial_count = if is_timed { max_count.min(cpu_limit) } else { max_count };

        let max_chunk_len = range.len().div_ceil(MIN_CHUNKS_PER_THREAD * initial_count).max(1);
        let mut partitions = [const { mem::MaybeUninit::uninit() }; MAX_PARTITION_COUNT];
        let partitions = Partition::split(
            &mut partitions[..initial_count.min(MAX_PARTITION_COUNT)],
            range,
            grain,
        );
        let shared = CachePadded::new(Loop {
            pool,
            body,
            grain,
            max_chunk_len,
            partitions,
            fork: AtomicPtr::default(),
            next_slot: AtomicUsize::new(1),
            unoffered_count: AtomicUsize::new(max_count - initial_count),
            is_stopped: AtomicBool::new(false),
        });
        let (mut storage, arg) = (mem::MaybeUninit::uninit(), (&raw const *shared).cast_mut());
        // SAFETY: the loop is `Sync`, and outlives the fork.
        let fork = unsafe { Fork::new_in(&mut storage, context, run_participant, arg.cast()) };
        shared.fork.store(fork.as_job().as_ptr(), Relaxed);
        AbortOnUnwind::run(|| shared.participate(context, scope, 0, initial_count - 1));
    })
}

unsafe extern "C-unwind" fn run_participant(shared: *mut c_void) {
    // SAFETY: this is the argument that `parallel_for` gave its fork.
    let shared = unsafe { &*shared.cast::<Loop>() };
    let slot = shared.next_slot.fetch_add(1, Relaxed);
    ForkScope::with_current(|context, scope| shared.participate(context, scope, slot, 0));
}

/// A contiguous part of the range. Each participant starts on a different one, so that its claims
/// are uncontended, and then helps with the others.
struct Partition {
    next: AtomicUsize,
    end: usize,
}

impl Partition {
    /// Splits `range` into equal partitions of whole grains. The last ones may be short or empty.
    fn split(
        storage: &mut [mem::MaybeUninit<CachePadded<Self>>],
        range: Range<usize>,
        grain: usize,
    ) -> &[CachePadded<Self>] {
        let grain = grain.max(1);
        let len = range.len().div_ceil(grain).div_ceil(storage.len()).saturating_mul(grain);
        let bound =
            |index: usize| range.start.saturating_add(index.saturating_mul(len)).min(range.end);
        for (index, partition) in storage.iter_mut().enumerate() {
            partition
                .write(Self { next: AtomicUsize::new(bound(index)), end: bound(index + 1) }.into());
        }
        // SAFETY: every element has just been written.
        unsafe { storage.assume_init_ref() }
    }

    fn remaining_len(&self) -> usize {
        self.end - self.next.load(Relaxed)
    }

    /// Claims half of what remains, but at least `min_len` and above all at most `max_len`.
    fn claim(&self, min_len: usize, max_len: usize) -> Option<Range<usize>> {
        let get_end = |start: usize| {
            let remaining_len = self.end - start;
            start + (remaining_len / 2).max(min_len).min(max_len).min(remaining_len)
        };
        let advance = |start| (start < self.end).then(|| get_end(start));
        let start = self.next.try_update(Relaxed, Relaxed, advance).ok()?;
        Some(start..get_end(start))
    }
}

struct Loop<'a> {
    pool: &'a Pool,
    body: &'a (dyn Fn(usize, Range<usize>) + Sync),
    /// 0 for automatic.
    grain: usize,
    max_chunk_len: usize,
    partitions: &'a [CachePadded<Partition>],
    /// The fork whose argument is this loop.
    fork: AtomicPtr<()>,
    next_slot: AtomicUsize,
    /// The participants to add once the loop proves long.
    unoffered_count: AtomicUsize,
    is_stopped: AtomicBool,
}

impl Loop<'_> {
    /// Offers the loop to `offer_count` other threads, runs chunks, and joins every offer it made.
    fn participate(&self, context: &Context, scope: &ForkScope, slot: usize, offer_count: usize) {
        // SAFETY: the fork is stored before it is first offered, and outlives every participant.
        let fork = unsafe { &*self.fork.load(Relaxed).cast::<Fork>() };
        // SAFETY: the offers are joined below.
        let offer = |count| unsafe { scope.push_repeated(self.pool, fork, count) };
        let mut offered_count = offer(offer_count);
        self.run_chunks(context, slot, |item_ns| {
            if self.unoffered_count.load(Relaxed) > 0 && self.is_long(item_ns) {
                offered_count += offer(self.unoffered_count.swap(0, Relaxed));
            }
        });
        for _ in 0..offered_count {
            scope.join(self.pool, context, fork);
        }
    }

    fn is_long(&self, item_ns: f64) -> bool {
        let remaining_len: usize = self.partitions.iter().map(|part| part.remaining_len()).sum();
        remaining_len as f64 * item_ns > OVERSUBSCRIPTION_NS
    }

    /// Claims and runs chunks until none is left, or one does not complete. With an automatic grain,
    /// tells `on_timed` how long each of the recent items took.
    fn run_chunks(&self, context: &Context, slot: usize, mut on_timed: impl FnMut(f64)) {
        let mut interval_start = if self.grain == 0 { clock::now() } else { 0 };
        // The items since the clock was read, and how many to run before it is read again.
        let (mut item_count, mut interval_len) = (0, 0);
        let (mut min_len, mut max_len) = (self.grain.max(1), self.grain.max(1));
        let (others, own) = self.partitions.split_at(slot % self.partitions.len());
        for partition in own.iter().chain(others) {
            while !self.is_stopped.load(Relaxed)
                && let Some(chunk) = partition.claim(min_len, max_len)
            {
                (self.body)(slot, chunk.clone());
                if context.outcome() != Ending::Completed || self.pool.generation.has_forked() {
                    return self.is_stopped.store(true, Relaxed);
                }
                item_count += chunk.len();
                if self.grain > 0 || item_count < interval_len {
                    continue;
                }
                let now = clock::now();
                let interval_ns = (now - mem::replace(&mut interval_start, now)).max(1) as f64;
                let item_ns = interval_ns / mem::take(&mut item_count) as f64;
                // A shorter interval says little about its items, since it may be all cache misses.
                if interval_ns >= MIN_CHUNK_NS {
                    on_timed(item_ns);
                }
                let len_lasting = |duration_ns: f64| ((duration_ns / item_ns) as usize).max(1);
                // In a long loop, larger chunks cost nothing in balance.
                let coarse_len = (partition.end - chunk.end) / (64 * self.partitions.len());
                let limit = max_len.saturating_mul(MAX_CHUNK_GROWTH).min(self.max_chunk_len);
                min_len = len_lasting(MIN_CHUNK_NS);
                max_len = len_lasting(TARGET_CHUNK_NS).max(coarse_len).min(limit);
                // Chunks that cannot grow need not be timed one by one, unless threads could be added.
                let is_settled =
                    max_len == self.max_chunk_len && self.unoffered_count.load(Relaxed) == 0;
                interval_len = if is_settled { len_lasting(TARGET_CHUNK_NS) } else { 0 };
            }
        }
    }
}
