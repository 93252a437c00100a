//! Windows has no signal masks: a console event gets a thread of its own. The settings that select
//! a mask are rejected, and the default one has nothing to change.

pub const HAS_MASKS: bool = false;

#[derive(Clone, Copy)]
pub struct SignalMask;

impl SignalMask {
    pub fn all() -> Self {
        Self
    }

    pub fn all_but_thread_directed() -> Self {
        Self
    }

    pub fn of_application() -> Self {
        Self
    }

    pub fn with_sigpipe(self) -> Self {
        self
    }

    pub fn apply(&self) {}

    pub fn block_during<R>(&self, work: impl FnOnce() -> R) -> R {
        work()
    }

    pub fn set_as_creator_mask(self) {}
}
