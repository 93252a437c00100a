//! Detecting a handle that a child process inherited, without the threads behind it.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use super::{exit_key::ExitKey, signals};
use crate::error::{Error, Result};

/// Changes only in a child, while it has one thread.
static GENERATION: AtomicU16 = AtomicU16::new(0);

/// Runs at load time, before the host's constructors. Child handlers run in registration order, so
/// the host's own handlers see their old handles as inherited, and can create new ones.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array.00100"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
static CONSTRUCTOR: extern "C" fn() = register_fork_handler;

extern "C" fn register_fork_handler() {
    // SAFETY: the handler takes no lock, and glibc removes it when the library is unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(on_fork_in_child)) };
    // Before musl 1.2.4, a child that creates or deletes a key can inherit a held lock and hang. musl
    // never unloads a library, so the key can be permanent.
    if cfg!(target_env = "musl") {
        std::mem::forget(ExitKey::acquire());
    }
}

extern "C" fn on_fork_in_child() {
    GENERATION.fetch_add(1, Relaxed);
    signals::restore_creator_mask();
}

/// The number of forks between the loading of the library and the creation of a handle.
#[derive(Clone, Copy)]
pub struct ForkGeneration(u16);

impl ForkGeneration {
    pub fn current() -> Self {
        // Makes the linker take the constructor from a static archive.
        std::hint::black_box(&CONSTRUCTOR);
        Self(GENERATION.load(Relaxed))
    }

    #[inline]
    pub fn has_forked(self) -> bool {
        self.0 != GENERATION.load(Relaxed)
    }

    #[inline]
    pub fn check(self) -> Result<()> {
        if self.has_forked() { Err(Error::FORKED) } else { Ok(()) }
    }
}
