//! Promises: futures that user code completes, and that belong to no pool.
//!
//! A promise is a task header that stays in `Phase::Waiting` until it is completed or cancelled.

use std::{ffi::c_void, ptr};

use crate::{
    error::{Ending, Result, error},
    pool::{dependencies, followers::notify_promise_followers},
    sync::Spin,
    sys::fork::ForkGeneration,
    task::{
        Callbacks, ClaimedTask, Options, Origin, Phase, PoolId, TaskHeader, TaskRef,
        closure::TaskBuilder,
        prerequisites::{add_dependencies, remove_dependencies},
        value::{PromiseWriter, Reader},
    },
};

/// Returns what a promise takes instead of a pool's settings.
fn get_origin() -> Origin<'static> {
    Origin {
        pool: PoolId::NONE,
        allocator: None,
        generation: ForkGeneration::current(),
        spin: Spin::NEVER,
        measures_latency: false,
    }
}

/// Returns the options of a promise that has `inputs`.
fn get_options(inputs: &[&TaskHeader]) -> Result<Options> {
    let dependency_count = dependencies::count(inputs)?;
    Ok(Options { dependency_count, run_after_failure: true, ..Options::DEFAULT })
}

/// Creates a pending promise without a value. `inputs` do not complete it, but a worker that waits
/// for it runs them.
pub fn create(inputs: &[&TaskHeader]) -> Result<TaskRef> {
    extern "C-unwind" fn run_nothing(_: *mut c_void) {}
    let (callbacks, options) = (Callbacks::new(run_nothing), &get_options(inputs)?);
    // SAFETY: the function ignores its argument.
    let promise = unsafe {
        TaskHeader::allocate(get_origin(), callbacks, options, [None; 3], 0, |_| ptr::null_mut())
    }?;
    if options.has_prerequisites() {
        add_dependencies(&promise, inputs);
    }
    promise.accept(Phase::Waiting);
    Ok(promise)
}

/// As [`create`], with a slot for a value.
pub fn create_with_value<T: Send + 'static>(
    inputs: &[&TaskHeader],
) -> Result<(PromiseWriter<T>, Reader<T>)> {
    let options = &get_options(inputs)?;
    let builder =
        TaskBuilder { origin: get_origin(), options, subscriptions: [None; 3], needs_done: false };
    let (writer, reader) = PromiseWriter::new(builder)?;
    if options.has_prerequisites() {
        add_dependencies(&reader.task().as_task_ref(), inputs);
    }
    reader.task().accept(Phase::Waiting);
    Ok((writer, reader))
}

/// Gives a pending promise its final status. `store_value` runs first, if this call is the one
/// that completes it.
pub fn complete(
    promise: &TaskHeader,
    ending: Ending,
    failure_code: i32,
    store_value: impl FnOnce(),
) -> Result<()> {
    promise.generation.check()?;
    let (promise, _) = ClaimedTask::from_header(promise, Phase::Waiting)
        .ok_or(error!(Started, "the promise has already been completed or cancelled"))?;
    store_value();
    promise.header().inspect(|header| remove_dependencies(header));
    if let Some(promise) = promise.finish(ending, failure_code) {
        notify_promise_followers(promise);
    }
    Ok(())
}

pub fn cancel(promise: &TaskHeader) -> Result<()> {
    complete(promise, Ending::Cancelled, 0, || {})
}
