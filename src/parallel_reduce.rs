//! Reduction over a range: a binary tree of joins, or with an automatic grain, one parallel loop.

use std::{
    ops::Range,
    panic::{self, AssertUnwindSafe},
};

use crate::{
    error::{Result, ensure},
    fork_join::join,
    parallel_for::parallel_for,
    pool::{Pool, fork_scope::with_fork_scope},
    sync::Mutex,
};

/// With an automatic grain, there are this many chunks for each CPU.
const CHUNKS_PER_CPU: usize = 8;

/// Returns `None` for an empty range. The tree depends only on `range` and a nonzero `grain`, so the
/// result is the same on any number of threads.
pub fn parallel_reduce<T: Send>(
    pool: &Pool,
    range: Range<usize>,
    grain: usize,
    map: &(impl Fn(Range<usize>) -> T + Sync),
    combine: &(impl Fn(T, T) -> T + Sync),
) -> Result<Option<T>> {
    ensure!(range.start <= range.end, "begin ({}) exceeds end ({})", range.start, range.end);
    let reduce = || match grain {
        _ if range.is_empty() => Ok(None),
        0 => reduce_in_loop(pool, range, map, combine),
        _ => reduce_subrange(pool, range, grain, map, combine).map(Some),
    };
    // This scope has the outcome of the calls that no join or loop encloses.
    let mut result = Ok(Ok(None));
    let outcome =
        with_fork_scope(pool, |_, _| result = panic::catch_unwind(AssertUnwindSafe(reduce)))?;
    let value = result.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
    outcome.into_result().map(|()| value)
}

/// The chunks are few enough to keep every value, and a loop costs each thread only one steal.
fn reduce_in_loop<T: Send>(
    pool: &Pool,
    range: Range<usize>,
    map: &(impl Fn(Range<usize>) -> T + Sync),
    combine: &impl Fn(T, T) -> T,
) -> Result<Option<T>> {
    let grain = range.len().div_ceil(CHUNKS_PER_CPU * pool.thread_settings.cpu_count);
    let results = Vec::from_iter((0..range.len().div_ceil(grain)).map(|_| Mutex::new(None)));
    let outcome = parallel_for(pool, 0..results.len(), 0, usize::MAX, &|_, indices| {
        for index in indices {
            let start = range.start + index * grain;
            let chunk = start..start + grain.min(range.end - start);
            let result = panic::catch_unwind(AssertUnwindSafe(|| map(chunk)));
            *results[index].lock() = Some(result);
        }
    })?;
    let results = results.iter().filter_map(|result| result.lock().take());
    let values = results.collect::<std::thread::Result<Vec<T>>>();
    let values = values.unwrap_or_else(|payload| panic::resume_unwind(payload));
    outcome.into_result().map(|()| values.into_iter().reduce(combine))
}

fn reduce_subrange<T: Send>(
    pool: &Pool,
    range: Range<usize>,
    grain: usize,
    map: &(impl Fn(Range<usize>) -> T + Sync),
    combine: &(impl Fn(T, T) -> T + Sync),
) -> Result<T> {
    if range.len() <= grain {
        return Ok(map(range));
    }
    let middle = range.start + range.len().div_ceil(grain) / 2 * grain;
    let reduce = |subrange| reduce_subrange(pool, subrange, grain, map, combine);
    let (left, right) = join(pool, || reduce(range.start..middle), || reduce(middle..range.end))?;
    Ok(combine(left?, right?))
}
