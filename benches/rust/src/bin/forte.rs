//! forte: `Worker::join`, with the calling thread as one of the workers.
#![no_main]

use bobbin_benches::*;

static POOL: forte::ThreadPool = forte::ThreadPool::new();

#[unsafe(no_mangle)]
extern "C" fn print_version() {
    println!("{}", get_locked_version("forte"));
}

#[unsafe(no_mangle)]
extern "C" fn pool_open(spec: &PoolSpec) {
    POOL.resize_to(spec.workers - 1);
}

#[unsafe(no_mangle)]
extern "C" fn pool_close() {
    POOL.depopulate();
}

#[unsafe(no_mangle)]
extern "C" fn pool_enter(task: TaskFn, arg: usize) {
    POOL.with_worker(|_| task(arg));
}

fn compute_fibonacci(worker: &forte::Worker, index: u64) -> u64 {
    if index < 2 {
        return index;
    }
    let (left, right) = worker.join(
        |worker| compute_fibonacci(worker, index - 1),
        |worker| compute_fibonacci(worker, index - 2),
    );
    left + right
}

#[unsafe(no_mangle)]
extern "C" fn pool_compute_fibonacci(index: u64) -> u64 {
    POOL.with_worker(|worker| compute_fibonacci(worker, index))
}
