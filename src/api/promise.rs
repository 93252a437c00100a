//! Promises, and the futures that combine others.

use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

use super::handles::Future;
use crate::{
    error::{Ending, Result, ensure},
    future::add_first_callback,
    promise,
    task::{TaskHeader, closure::catch_panic, value::PromiseWriter},
};

/// Completes a [`Future`] that has no task. Dropping it cancels the future.
///
/// ```
/// let (promise, future) = bobbin::Promise::new()?;
/// std::thread::spawn(move || promise.complete("done"));
/// assert_eq!(future.get()?, "done");
/// # Ok::<(), bobbin::Error>(())
/// ```
pub struct Promise<T>(PromiseWriter<T>);

impl<T: Send + 'static> Promise<T> {
    /// Creates a pending promise and its future.
    pub fn new() -> Result<(Self, Future<T>)> {
        Self::with_inputs(&[])
    }

    fn with_inputs(inputs: &[&TaskHeader]) -> Result<(Self, Future<T>)> {
        promise::create_with_value(inputs).map(|(writer, reader)| (Self(writer), Future(reader)))
    }

    /// Gives the future its value. Fails with [`ErrorKind::Started`](crate::ErrorKind::Started) if
    /// the future has been cancelled.
    pub fn complete(mut self, value: T) -> Result<()> {
        let (task, writer) = self.0.split();
        promise::complete(task, Ending::Completed, 0, || writer.set(value))
    }

    /// As [`complete`](Self::complete), but the future finishes as [`Ending::Failed`] with `code`.
    pub fn fail(self, code: i32) -> Result<()> {
        self.finish(Ending::Failed, code)
    }

    fn finish(mut self, ending: Ending, code: i32) -> Result<()> {
        promise::complete(self.0.split().0, ending, code, || {})
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        let _ = promise::cancel(self.0.split().0);
    }
}

/// Returns a future for the values of `futures`, in order. It takes the final status of the first
/// that does not complete, and then cancels none of the others.
///
/// ```
/// let pool = bobbin::ThreadPool::new(2)?;
/// let squares = (1..4).map(|n| pool.submit(move || n * n)).collect::<bobbin::Result<Vec<_>>>()?;
/// assert_eq!(bobbin::when_all(squares)?.get()?, [1, 4, 9]);
/// # Ok::<(), bobbin::Error>(())
/// ```
pub fn when_all<T: Send + 'static>(
    futures: impl IntoIterator<Item = Future<T>>,
) -> Result<Future<Vec<T>>> {
    let futures = Vec::from_iter(futures);
    if futures.is_empty() {
        let (promise, future) = Promise::new()?;
        return promise.complete(Vec::new()).map(|()| future);
    }
    let pending_count = AtomicUsize::new(futures.len());
    let is_decisive =
        move |ending| ending != Ending::Completed || pending_count.fetch_sub(1, AcqRel) == 1;
    combine(futures, is_decisive, |promise, futures, index, ending| match ending {
        Ending::Completed => promise.complete(futures.into_iter().flat_map(Future::get).collect()),
        _ => promise.finish(ending, futures[index].code()),
    })
}

/// Returns a future that completes once any of `futures` has finished, whatever its final status.
/// Its value is the index of that one, and all of `futures`. A worker that waits for it runs one of
/// them itself only if no other worker ever could.
///
/// ```
/// let pool = bobbin::ThreadPool::new(1)?;
/// let (_promise, pending) = bobbin::Promise::new()?;
/// let (index, mut futures) = bobbin::when_any([pending, pool.submit(|| 7)?])?.get()?;
/// assert_eq!((index, futures.swap_remove(index).get()?), (1, 7));
/// # Ok::<(), bobbin::Error>(())
/// ```
pub fn when_any<T: Send + 'static>(
    futures: impl IntoIterator<Item = Future<T>>,
) -> Result<Future<(usize, Vec<Future<T>>)>> {
    let futures = Vec::from_iter(futures);
    ensure!(!futures.is_empty(), "futures is empty");
    combine(futures, |_| true, |promise, futures, index, _| promise.complete((index, futures)))
        .inspect(|combined| combined.task().state.mark_needs_any_input())
}

/// Calls `finish` for the first of `futures` whose final status `is_decisive`.
fn combine<T: Send + 'static, R: Send + 'static>(
    futures: Vec<Future<T>>,
    is_decisive: impl Fn(Ending) -> bool + Send + Sync + 'static,
    finish: impl FnOnce(Promise<R>, Vec<Future<T>>, usize, Ending) -> Result<()> + Send + 'static,
) -> Result<Future<R>> {
    let inputs = Vec::from_iter(futures.iter().map(|future| future.task().to_ref()));
    let inputs = Vec::from_iter(inputs.iter().map(|task| &**task));
    let (promise, combined) = Promise::with_inputs(&inputs)?;
    add_first_callback(&inputs, is_decisive, move |index, ending| {
        catch_panic(|| finish(promise, futures, index, ending));
    })?;
    Ok(combined)
}
