//! chili: `Scope::join`, with the calling thread as one of the workers.
#![no_main]

use std::num::NonZero;

use bobbin_benches::*;

static POOL: Global<chili::ThreadPool> = Global::empty();

#[unsafe(no_mangle)]
extern "C" fn print_version() {
    println!("{}", get_locked_version("chili"));
}

#[unsafe(no_mangle)]
extern "C" fn pool_open(spec: &PoolSpec) {
    let config = chili::Config { thread_count: NonZero::new(spec.workers), ..Default::default() };
    // SAFETY: nothing runs before the pool is open.
    unsafe { POOL.set(Some(chili::ThreadPool::with_config(config))) }
}

#[unsafe(no_mangle)]
extern "C" fn pool_close() {
    // SAFETY: every join has returned.
    unsafe { POOL.set(None) }
}

fn compute_fibonacci(scope: &mut chili::Scope<'_>, index: u64) -> u64 {
    if index < 2 {
        return index;
    }
    let (left, right) = scope.join(
        |scope| compute_fibonacci(scope, index - 1),
        |scope| compute_fibonacci(scope, index - 2),
    );
    left + right
}

#[unsafe(no_mangle)]
extern "C" fn pool_compute_fibonacci(index: u64) -> u64 {
    compute_fibonacci(&mut POOL.get().scope(), index)
}
