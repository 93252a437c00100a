//! A future with several readers.

use std::{ops::Deref, sync::Arc};

use super::{executor::Executor, handles::Future};
use crate::error::Result;

/// A [`Future`] that can be cloned, and whose value is read by reference. It dereferences to that
/// future, for waiting, cancelling and use as a dependency.
///
/// ```
/// let pool = bobbin::ThreadPool::new(2)?;
/// let text = bobbin::SharedFuture::from(pool.submit(|| String::from("a b c"))?);
/// let word_count = text.then(&pool, |text| text.split(' ').count())?;
/// assert_eq!((text.get()?.len(), word_count.get()?), (5, 3));
/// # Ok::<(), bobbin::Error>(())
/// ```
pub struct SharedFuture<T>(Arc<Future<T>>);

impl<T: Send + Sync + 'static> SharedFuture<T> {
    /// Waits for the task, and returns its value if it completed.
    pub fn get(&self) -> Result<&T> {
        self.wait()?.into_result()?;
        Ok(self.0.0.get().expect("a task that completed has set its value"))
    }

    /// As [`Future::then`], and lends the value to `continuation`.
    pub fn then<U: Send + 'static>(
        &self,
        executor: &Executor,
        continuation: impl FnOnce(&T) -> U + Send + 'static,
    ) -> Result<Future<U>> {
        let input = self.clone();
        let task = move || continuation(input.get().expect("the dependency has completed"));
        executor.task().after(self).submit(task)
    }
}

impl<T> From<Future<T>> for SharedFuture<T> {
    fn from(future: Future<T>) -> Self {
        Self(Arc::new(future))
    }
}

impl<T> Clone for SharedFuture<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for SharedFuture<T> {
    type Target = Future<T>;

    fn deref(&self) -> &Future<T> {
        &self.0
    }
}
