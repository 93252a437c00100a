//! A pool's lifecycle.

use super::{
    boundary::{
        Handle, Out, Versioned, borrow, catch_ffi_panic, catch_ffi_panic_or, export, free, share,
    },
    config::bobbin_config,
    status::bobbin_status,
};
use crate::{
    error::{Error, ensure, error},
    pool::{Pool, current},
    sys::{clock::Deadline, fork::ForkGeneration},
    task::context,
};

/// A pool of worker threads.
pub struct bobbin_pool {
    _opaque: [u8; 0],
}

impl Handle for bobbin_pool {
    type Target = Pool;
    const NULL_ERROR: Error = error!(Invalid, "pool is NULL");

    fn generation(pool: &Pool) -> ForkGeneration {
        pool.generation
    }
}

/// Creates a pool, which has no thread until it has a task. `config` is optional, and is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_new(
    config: *const bobbin_config,
    out: *mut *mut bobbin_pool,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        export(out, || {
            let defaults = bobbin_config::defaults();
            let config =
                if config.is_null() { defaults } else { defaults.overlaid_with(config)? };
            let (live, threads) = (config.parse_reconfigurable()?, config.parse_thread_config()?);
            Pool::new(live, threads, config.parse_inline_policy()?, config.create_hooks()?)
        })
    })
}

/// Resumes the pool, waits until it is idle, shuts it down, joins its threads and frees it. Its
/// tasks may continue to submit meanwhile; call `bobbin_pool_shutdown` first to reject those
/// submits. Once a delayed task has become due with no worker blocked in a library wait, further
/// delayed submits return `BOBBIN_ERR_SHUTDOWN`. Tasks that are not yet due are cancelled, and a
/// periodic task is not rescheduled. From the pool's own task or callback, acts as
/// `bobbin_pool_detach`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_free(pool: *mut bobbin_pool) {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic_or((), || unsafe { free(pool, Pool::close) })
}

/// As `bobbin_pool_free`, but returns at once. The pool's own tasks and callbacks may still use
/// the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_detach(pool: *mut bobbin_pool) {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic_or((), || unsafe { free(pool, Pool::detach) })
}

/// Waits until no task is queued or in progress. Tasks that are not yet due are ignored, and the
/// pool stays usable. An untimed wait from its own task or callback returns `BOBBIN_ERR_DEADLOCK`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_wait_idle(
    pool: *mut bobbin_pool,
    timeout_ns: i64,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { share(pool) }?.wait_idle(Deadline::after(timeout_ns)))
}

/// Starts workers until there are `core_threads`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_prestart(pool: *mut bobbin_pool) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { share(pool) }?.prestart())
}

/// Stops workers from dequeuing tasks. Running tasks continue, and up to `queue_capacity` can be
/// queued. A shutdown resumes the pool, and after one this returns `BOBBIN_ERR_SHUTDOWN`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_pause(pool: *mut bobbin_pool) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { share(pool) }?.pause())
}

/// Resumes a paused pool, and starts the workers that the queued tasks would have started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_resume(pool: *mut bobbin_pool) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { share(pool) }?.resume())
}

/// Stores the settings as they were passed, with `BOBBIN_AUTO` unresolved. `size` is `sizeof *out`.
/// Its `name` and `cpus` point into the pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_get_config(
    pool: *mut bobbin_pool,
    out: *mut bobbin_config,
    size: usize,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { bobbin_config::of(&*borrow(pool)?)?.fill(out, size) })
}

/// Changes the reconfigurable fields atomically, and rejects a change to any other, so start from
/// `bobbin_pool_get_config`. Raising a limit starts the workers that the backlog would have
/// started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_reconfigure(
    pool: *mut bobbin_pool,
    config: *const bobbin_config,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let pool = share(pool)?;
        let old = bobbin_config::of(&pool)?;
        ensure!(!config.is_null(), "config is NULL");
        let new = old.overlaid_with(config)?;
        new.check_fixed_fields(&old)?;
        pool.reconfigure(new.parse_reconfigurable()?)
    })
}

/// Rejects new tasks, cancels those whose delay has not elapsed, and lets the rest finish. Tasks
/// that still wait for dependencies once the pool is idle are then cancelled. Does not wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_shutdown(pool: *mut bobbin_pool) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { share(pool) }?.shutdown())
}

/// Rejects new tasks, interrupts running ones, and finishes all others with `BOBBIN_ERR_CANCELLED`,
/// on this thread and in order. Stores the number of cancelled tasks in `unrun`, which is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_shutdown_now(
    pool: *mut bobbin_pool,
    unrun: *mut usize,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let unrun = Out::optional(unrun);
        unrun.set(0);
        share(pool)?.shutdown_now().map(|count| unrun.set(count))
    })
}

/// Waits until the pool has been shut down, its tasks have finished, and every thread that the
/// library started for it has been joined. That join may exceed the timeout by up to 0.1 s. An
/// untimed wait from the pool's own task or callback returns `BOBBIN_ERR_DEADLOCK`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_await_termination(
    pool: *mut bobbin_pool,
    timeout_ns: i64,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { share(pool) }?.await_termination(Deadline::after(timeout_ns)))
}

/// Returns the calling thread's index among the workers of `pool`, or -1 if it is not one of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_get_worker_index(pool: *mut bobbin_pool) -> i32 {
    catch_ffi_panic_or(-1, || {
        // SAFETY: the contract in `bobbin.h`.
        let pool = unsafe { borrow(pool) }?;
        pool.generation.check()?;
        Ok(context::with_current(|context| {
            current::find_worker_in(context, &pool).map_or(-1, |worker| worker.index as i32)
        }))
    })
}
