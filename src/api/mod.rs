//! The safe Rust interface. Like the C one, it only translates.

#![deny(unsafe_code)]

mod awaiting;
mod builder;
mod executor;
mod handles;
mod promise;
mod shared_future;
mod submission;
mod thread_pool;

use std::fmt;

pub use awaiting::Awaiting;
pub use builder::{Builder, NewWorker};
pub use executor::{Executor, format_metrics};
pub use handles::{Completions, Future, Group, Strand};
pub use promise::{Promise, when_all, when_any};
pub use shared_future::SharedFuture;
pub use submission::Submission;
pub use thread_pool::ThreadPool;

/// The handles have no field that can be read without a lock.
macro_rules! impl_opaque_debug {
    ($($name:ident $(<$parameter:tt>)?),*) => {$(
        impl $(<$parameter>)? fmt::Debug for $name $(<$parameter>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

impl_opaque_debug!(
    Awaiting<F>,
    Builder,
    Completions,
    Executor,
    Future<T>,
    Group,
    NewWorker,
    Promise<T>,
    SharedFuture<T>,
    Strand,
    Submission<'a>,
    ThreadPool
);
