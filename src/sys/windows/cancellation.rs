//! Windows has no thread cancellation.

#[inline]
pub fn without_cancellation<R>(work: impl FnOnce() -> R) -> R {
    work()
}
