//! Detecting a handle that has lost the threads behind it.
//!
//! Windows has no `fork`, but `ExitProcess` leaves the same state: it terminates every other thread,
//! whatever locks it holds, and then runs each DLL's exit handlers and destructors.

use super::loader;
use crate::error::{Result, error};

#[derive(Clone, Copy)]
pub struct ForkGeneration(());

impl ForkGeneration {
    pub fn current() -> Self {
        Self(())
    }

    #[inline]
    pub fn has_forked(self) -> bool {
        loader::is_process_exiting()
    }

    #[inline]
    pub fn check(self) -> Result<()> {
        (!self.has_forked())
            .ok_or(error!(Forked, "the process is exiting, and its other threads were terminated"))
    }
}
