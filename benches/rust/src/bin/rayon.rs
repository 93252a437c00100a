//! rayon: `spawn` to fire and forget, `install` and `scope` to wait, and its adaptive splitter.
#![no_main]

use std::ops::Range;
use std::sync::mpsc;

use bobbin_benches::*;
use rayon::iter::ParallelIterator;

static POOL: Global<rayon::ThreadPool> = Global::empty();

#[unsafe(no_mangle)]
extern "C" fn print_version() {
    println!("{}", get_locked_version("rayon"));
}

#[unsafe(no_mangle)]
extern "C" fn pool_open(spec: &PoolSpec) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(spec.workers).build();
    // SAFETY: nothing runs before the pool is open.
    unsafe { POOL.set(Some(pool.expect("the pool starts"))) }
}

#[unsafe(no_mangle)]
extern "C" fn pool_close() {
    // SAFETY: the harness has waited for every task.
    unsafe { POOL.set(None) }
}

#[unsafe(no_mangle)]
extern "C" fn pool_execute(task: TaskFn, arg: usize) {
    POOL.get().spawn(move || task(arg));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pool_execute_copy(task: TaskFn, data: *const usize, size: usize) {
    // SAFETY: the harness passes `size` aligned bytes, and gives rayon only these two sizes.
    unsafe {
        match size {
            SMALL_COPY => POOL.get().spawn(capture_words::<{ SMALL_COPY / 8 }>(task, data)),
            _ => POOL.get().spawn(capture_words::<{ LARGE_COPY / 8 }>(task, data)),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn pool_call(task: ValueFn, index: usize) -> usize {
    POOL.get().install(|| task(index))
}

/// rayon has no futures. Its users send results through one channel, which is less work.
#[unsafe(no_mangle)]
extern "C" fn pool_sum_futures(task: ValueFn, count: usize) -> usize {
    let (sender, receiver) = mpsc::channel();
    for index in 0..count {
        let sender = sender.clone();
        POOL.get().spawn(move || sender.send(task(index)).expect("the receiver is waiting"));
    }
    receiver.iter().take(count).sum()
}

#[unsafe(no_mangle)]
extern "C" fn pool_fork_join(task: ValueFn, left: usize, right: usize) -> usize {
    let (right, left) = rayon::join(|| task(right), || task(left));
    left + right
}

#[unsafe(no_mangle)]
extern "C" fn pool_run_group(task: TaskFn, count: usize) {
    POOL.get().scope(|scope| {
        for index in 0..count {
            scope.spawn(move |_| task(index));
        }
    });
}

fn split_range(range: Range<usize>) -> (Range<usize>, Option<Range<usize>>) {
    let middle = range.start + range.len().div_ceil(2);
    (range.start..middle, (middle < range.end).then_some(middle..range.end))
}

/// `split` divides work as `into_par_iter` does, and yields whole ranges.
#[unsafe(no_mangle)]
extern "C" fn pool_run_loop(body: RangeFn, count: usize, _is_uneven: i32) {
    POOL.get().install(|| {
        rayon::iter::split(0..count, split_range).for_each(|range| body(0, range.start, range.end));
    });
}

#[unsafe(no_mangle)]
extern "C" fn pool_reduce(sum_range: SumFn, count: usize) -> f64 {
    let ranges = rayon::iter::split(0..count, split_range);
    POOL.get().install(|| ranges.map(|range| sum_range(range.start, range.end)).sum())
}

#[unsafe(no_mangle)]
extern "C" fn pool_enter(task: TaskFn, arg: usize) {
    POOL.get().install(|| task(arg));
}

#[unsafe(no_mangle)]
extern "C" fn pool_join(left: TaskFn, left_arg: usize, right: TaskFn, right_arg: usize) {
    rayon::join(move || left(left_arg), move || right(right_arg));
}

fn compute_fibonacci(index: u64) -> u64 {
    if index < 2 {
        return index;
    }
    let (left, right) =
        rayon::join(|| compute_fibonacci(index - 1), || compute_fibonacci(index - 2));
    left + right
}

#[unsafe(no_mangle)]
extern "C" fn pool_compute_fibonacci(index: u64) -> u64 {
    compute_fibonacci(index)
}
