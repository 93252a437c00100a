//! bobbin through its safe Rust API, linked into the program.
#![no_main]

use std::{ops::Range, sync::Mutex, time::Duration};

use bobbin::{Completions, Config, Future, Group, Order, Priority, Rejection, Strand, ThreadPool};
use bobbin_benches::*;

static POOL: Global<ThreadPool> = Global::empty();
static STRANDS: Global<Vec<Strand>> = Global::empty();
static TIMERS: Mutex<Vec<Future<()>>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
extern "C" fn print_version() {
    println!("{}", get_locked_version("bobbin"));
}

#[unsafe(no_mangle)]
extern "C" fn pool_get_features() -> u32 {
    u32::MAX
}

#[unsafe(no_mangle)]
extern "C" fn pool_open(spec: &PoolSpec) {
    let mut config = Config {
        core_threads: (spec.features & ELASTIC != 0).then_some(0),
        max_threads: Some(spec.workers),
        spin: (spec.spin_ns != 0).then(|| to_duration(spec.spin_ns)),
        measure_latency: spec.features & MEASURE_LATENCY != 0,
        ..Config::default()
    };
    if spec.features & (BOUNDED | HAND_OFF) != 0 {
        config.queue_capacity = Some(spec.capacity);
        let caller_runs = spec.features & CALLER_RUNS != 0;
        config.rejection = if caller_runs { Rejection::CallerRuns } else { Rejection::Block };
    }
    let mut builder = ThreadPool::builder(config);
    if spec.features & HOOKS != 0 {
        builder = builder.before_task(|| count_hook()).after_task(|_| count_hook());
    }
    let pool = builder.build().unwrap();
    if spec.features & TRACING != 0 {
        pool.start_trace(TRACE_EVENT_COUNT).unwrap();
    }
    // SAFETY: nothing runs before the pool is open.
    unsafe { POOL.set(Some(pool)) }
}

fn to_duration(count: i64) -> Duration {
    Duration::from_nanos(count.unsigned_abs())
}

#[unsafe(no_mangle)]
extern "C" fn pool_close() {
    // SAFETY: the harness has waited for every task that submits tasks.
    unsafe { POOL.set(None) }
}

#[unsafe(no_mangle)]
extern "C" fn pool_execute(task: TaskFn, arg: usize) {
    POOL.get().execute(move || task(arg)).unwrap();
}

#[unsafe(no_mangle)]
extern "C" fn pool_execute_with_priority(task: TaskFn, arg: usize, priority: i32) {
    let priority = [Priority::Low, Priority::Normal, Priority::High][(priority + 1) as usize];
    POOL.get().task().priority(priority).execute(move || task(arg)).unwrap();
}

#[unsafe(no_mangle)]
extern "C" fn pool_execute_with_option(task: TaskFn, arg: usize, option: i32) {
    let builder = POOL.get().task();
    let submission = match option {
        DEADLINE => builder.deadline(Duration::from_secs(3600)),
        DONE_CALLBACK => builder.done(|_| (0..2).for_each(|_| count_hook())),
        _ => builder.delay(to_duration(get_timer_delay_ns(arg))),
    };
    submission.execute(move || task(arg)).unwrap();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pool_execute_copy(task: TaskFn, data: *const usize, size: usize) {
    // SAFETY: the harness passes `size` aligned bytes, and has only these sizes.
    let accepted = unsafe {
        match size {
            SMALL_COPY => POOL.get().execute(capture_words::<{ SMALL_COPY / 8 }>(task, data)),
            OWNING_COPY => POOL.get().execute(capture_words::<{ OWNING_COPY / 8 }>(task, data)),
            _ => POOL.get().execute(capture_words::<{ LARGE_COPY / 8 }>(task, data)),
        }
    };
    accepted.unwrap();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pool_execute_batch(task: TaskFn, args: *const usize, count: usize) {
    // SAFETY: the harness passes an array of `count` arguments.
    let args = unsafe { std::slice::from_raw_parts(args, count) };
    POOL.get().execute_batch(args.iter().map(|&arg| move || task(arg)).collect()).1.unwrap();
}

fn submit(task: ValueFn, index: usize) -> Future<usize> {
    POOL.get().submit(move || task(index)).unwrap()
}

#[unsafe(no_mangle)]
extern "C" fn pool_call(task: ValueFn, index: usize) -> usize {
    submit(task, index).get().unwrap()
}

#[unsafe(no_mangle)]
extern "C" fn pool_sum_futures(task: ValueFn, count: usize) -> usize {
    let futures: Vec<_> = (0..count).map(|index| submit(task, index)).collect();
    futures.into_iter().map(|future| future.get().unwrap()).sum()
}

/// Keeps `window` tasks in flight. A token is the index of its future's slot, which is reused once
/// the value has been passed to `consume`.
fn run_window(
    queue: &Completions,
    task: ValueFn,
    count: usize,
    window: usize,
    mut consume: impl FnMut(usize),
) {
    let mut futures: Vec<Option<Future<usize>>> = (0..window).map(|_| None).collect();
    for index in 0..count + window {
        let slot = if index < window { index } else { queue.next(Duration::MAX).unwrap().token };
        if let Some(future) = futures[slot].take() {
            consume(future.get().unwrap());
        }
        if index < count {
            let submission = POOL.get().task().completions(queue, slot);
            futures[slot] = Some(submission.submit(move || task(index)).unwrap());
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn pool_sum_completions(task: ValueFn, count: usize, window: usize) -> usize {
    let mut sum = 0;
    run_window(&Completions::new(), task, count, window, |value| sum += value);
    sum
}

#[unsafe(no_mangle)]
extern "C" fn pool_run_pipeline(transform: ValueFn, consume: TaskFn, count: usize, window: usize) {
    let queue = Completions::bounded(Some(window), Order::Submit).unwrap();
    run_window(&queue, transform, count, window, |value| consume(value));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pool_run_graph(task: TaskFn, nodes: *const GraphNode, count: usize) {
    // SAFETY: the harness passes an array of `count` nodes.
    let nodes = unsafe { std::slice::from_raw_parts(nodes, count) };
    let mut futures: Vec<Future<()>> = Vec::with_capacity(count);
    for (index, node) in nodes.iter().enumerate() {
        let mut submission = POOL.get().task();
        for &dependency in &node.dependencies[..node.dependency_count.into()] {
            submission = submission.after(&futures[dependency as usize]);
        }
        futures.push(submission.submit(move || task(index)).unwrap());
    }
    for (future, _) in futures.into_iter().zip(nodes).filter(|(_, node)| node.has_dependents == 0) {
        future.get().unwrap();
    }
}

#[unsafe(no_mangle)]
extern "C" fn pool_create_strands(count: usize) {
    let strands = (0..count).map(|_| POOL.get().create_strand(1, None).unwrap()).collect();
    // SAFETY: only this thread uses the strands.
    unsafe { STRANDS.set(Some(strands)) }
}

#[unsafe(no_mangle)]
extern "C" fn pool_execute_in_strand(strand: usize, task: TaskFn, arg: usize) {
    POOL.get().task().strand(&STRANDS.get()[strand]).execute(move || task(arg)).unwrap();
}

#[unsafe(no_mangle)]
extern "C" fn pool_free_strands() {
    // SAFETY: only this thread uses the strands.
    unsafe { STRANDS.set(None) }
}

#[unsafe(no_mangle)]
extern "C" fn pool_chain_continuations(task: ValueFn, count: usize) -> usize {
    let extend =
        |future: Future<usize>, _| future.then(POOL.get(), move |value| task(value)).unwrap();
    (1..count).fold(submit(task, 0), extend).get().unwrap()
}

#[unsafe(no_mangle)]
extern "C" fn pool_fork_join(task: ValueFn, left: usize, right: usize) -> usize {
    let future = submit(task, left);
    task(right) + future.get().unwrap()
}

#[unsafe(no_mangle)]
extern "C" fn pool_run_group(task: TaskFn, count: usize) {
    let group = Group::new();
    for index in 0..count {
        POOL.get().task().group(&group).execute(move || task(index)).unwrap();
    }
    group.wait().unwrap();
}

#[unsafe(no_mangle)]
extern "C" fn pool_run_burst(task: TaskFn, count: usize) {
    (0..count).for_each(|index| pool_execute(task, index));
    POOL.get().wait_idle(Duration::MAX).unwrap();
}

#[unsafe(no_mangle)]
extern "C" fn pool_run_loop(body: RangeFn, count: usize, _is_uneven: i32) {
    POOL.get().parallel_for(0..count, 0, |range| body(0, range.start, range.end)).unwrap();
}

#[unsafe(no_mangle)]
extern "C" fn pool_set_timers(task: TaskFn, count: usize) {
    let set = |index| {
        POOL.get()
            .task()
            .delay(to_duration(get_timer_delay_ns(index)))
            .submit(move || task(index))
            .unwrap()
    };
    *TIMERS.lock().unwrap() = (0..count).map(set).collect();
}

#[unsafe(no_mangle)]
extern "C" fn pool_cancel_timers() -> usize {
    let timers = std::mem::take(&mut *TIMERS.lock().unwrap());
    timers.into_iter().filter(|timer| timer.cancel(false).is_ok()).count()
}

#[unsafe(no_mangle)]
extern "C" fn pool_reduce(sum_range: SumFn, count: usize) -> f64 {
    let map = |range: Range<usize>| sum_range(range.start, range.end);
    POOL.get().parallel_reduce(0..count, 0, 0.0, map, |left, right| left + right).unwrap()
}

#[unsafe(no_mangle)]
extern "C" fn pool_enter(task: TaskFn, arg: usize) {
    POOL.get().submit(move || task(arg)).unwrap().get().unwrap();
}

#[unsafe(no_mangle)]
extern "C" fn pool_join(left: TaskFn, left_arg: usize, right: TaskFn, right_arg: usize) {
    POOL.get().join(move || left(left_arg), move || right(right_arg)).unwrap();
}

fn compute_fibonacci(pool: &ThreadPool, index: u64) -> u64 {
    if index < 2 {
        return index;
    }
    let (left, right) = pool
        .join(|| compute_fibonacci(pool, index - 1), || compute_fibonacci(pool, index - 2))
        .unwrap();
    left + right
}

#[unsafe(no_mangle)]
extern "C" fn pool_compute_fibonacci(index: u64) -> u64 {
    compute_fibonacci(POOL.get(), index)
}
