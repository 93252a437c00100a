//! Strands.

use super::{
    boundary::{Handle, borrow, catch_ffi_panic, catch_ffi_panic_or, export, free},
    pool::bobbin_pool,
    status::bobbin_status,
};
use crate::{
    error::{Error, ensure, error},
    pool::strand::Strand,
    sys::fork::ForkGeneration,
};

/// Tasks of one pool that start in submit order, a bounded number at a time. It has no thread.
pub struct bobbin_strand {
    _opaque: [u8; 0],
}

impl Handle for bobbin_strand {
    type Target = Strand;
    const NULL_ERROR: Error = error!(Invalid, "strand is NULL");

    fn generation(strand: &Strand) -> ForkGeneration {
        strand.generation
    }
}

/// Creates a strand, which tasks of `pool` join through `bobbin_task_options.strand`. At most
/// `max_concurrency` of them run at a time; with 1, each sees the writes of the one before.
/// `capacity`, or `BOBBIN_UNBOUNDED`, bounds the tasks that wait in it, and the pool's capacity does
/// not apply to them. A submit to a full strand applies its rejection policy, except that it returns
/// `BOBBIN_ERR_FULL` rather than run the task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_strand_new(
    pool: *mut bobbin_pool,
    max_concurrency: i32,
    capacity: usize,
    out: *mut *mut bobbin_strand,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        export(out, || {
            let pool = borrow(pool)?;
            ensure!(max_concurrency >= 0, "max_concurrency ({}) is negative", max_concurrency);
            let capacity = Some(capacity).filter(|&capacity| capacity != usize::MAX);
            Strand::new(&pool, max_concurrency as usize, capacity)
        })
    })
}

/// Frees the handle, before or after its pool. It neither waits for the tasks nor cancels them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_strand_free(strand: *mut bobbin_strand) {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic_or((), || unsafe { free(strand, |_| {}) })
}
