//! Awaiting a future under any executor.

use std::{
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use super::{handles::Future, shared_future::SharedFuture};
use crate::{
    error::Result,
    future::add_callback,
    scheduler::blocked::Awaited,
    sync::Mutex,
    task::{TaskHeader, closure::catch_panic, listener::Registration},
};

/// What `.await` turns a [`Future`] or a [`SharedFuture`] into. It blocks no thread, and dropping
/// it does not cancel the task.
#[must_use = "futures do nothing unless they are awaited"]
pub struct Awaiting<F> {
    /// `None` once it has been ready.
    future: Option<F>,
    /// Shared with the task's callback, from the first poll that was pending.
    waker: Option<Arc<Mutex<Waker>>>,
    callback: Option<Registration>,
}

// The future is only ever moved.
impl<F> Unpin for Awaiting<F> {}

impl<F> Awaiting<F> {
    /// Returns the future once its task has finished.
    fn poll_finished(
        &mut self,
        context: &Context,
        get_task: impl FnOnce(&F) -> &TaskHeader,
    ) -> Poll<Result<F>> {
        let task =
            get_task(self.future.as_ref().expect("the future is not polled after it was ready"));
        task.generation.check()?;
        if let Some(waker) = &self.waker {
            replace_waker(waker, context.waker().clone());
        } else if !task.is_ready() {
            let waker = self.waker.insert(Arc::new(Mutex::new(context.waker().clone()))).clone();
            self.callback = add_callback(task, move |_| {
                catch_panic(|| replace_waker(&waker, Waker::noop().clone()).wake());
            })?;
        }
        // The callback either finds the new waker, or ran after the task became ready.
        let is_ready = task.is_ready();
        self.future.take_if(|_| is_ready).map_or(Poll::Pending, |future| Poll::Ready(Ok(future)))
    }
}

/// Returns the previous waker, to be used or dropped outside the lock.
fn replace_waker(slot: &Mutex<Waker>, waker: Waker) -> Waker {
    mem::replace(&mut slot.lock(), waker)
}

impl<F> Drop for Awaiting<F> {
    fn drop(&mut self) {
        // Otherwise a task that stays pending would accumulate callbacks and their wakers.
        self.callback.take().into_iter().for_each(Registration::remove);
    }
}

impl<T> std::future::Future for Awaiting<Future<T>> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        self.poll_finished(context, Future::task).map(|future| future?.get())
    }
}

impl<T: Clone + Send + Sync + 'static> std::future::Future for Awaiting<SharedFuture<T>> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        self.poll_finished(context, |future| Future::task(future))
            .map(|future| future?.get().cloned())
    }
}

impl<T> IntoFuture for Future<T> {
    type Output = Result<T>;
    type IntoFuture = Awaiting<Self>;

    fn into_future(self) -> Awaiting<Self> {
        Awaiting { future: Some(self), waker: None, callback: None }
    }
}

impl<T: Clone + Send + Sync + 'static> IntoFuture for SharedFuture<T> {
    type Output = Result<T>;
    type IntoFuture = Awaiting<Self>;

    fn into_future(self) -> Awaiting<Self> {
        Awaiting { future: Some(self), waker: None, callback: None }
    }
}
