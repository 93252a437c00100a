//! A pool's run state, and the requests that wait for it to become idle.

/// The stages of a pool's life, which only advance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunState {
    /// Accepts tasks.
    Running,
    /// Rejects new tasks, and runs those that are queued.
    Shutdown,
    /// Rejects new tasks, cancels those that are queued, and interrupts those that are running.
    Stop,
    /// Has no task or thread left, and is in its `on_terminated` hook.
    Tidying,
    /// Has finished.
    Terminated,
}

/// Under the pool's mutex.
pub struct Lifecycle {
    run_state: RunState,
    is_paused: bool,
    /// The owner has released the pool, which shuts down as soon as it is idle.
    is_closing: bool,
    has_idle_waiters: bool,
    /// Counts the times that the pool was found idle for a waiter.
    idle_epoch: u64,
}

impl Lifecycle {
    pub const NEW: Self = Self {
        run_state: RunState::Running,
        is_paused: false,
        is_closing: false,
        has_idle_waiters: false,
        idle_epoch: 0,
    };

    pub fn run_state(&self) -> RunState {
        self.run_state
    }

    pub fn is_running(&self) -> bool {
        self.run_state == RunState::Running
    }

    pub fn advance_to(&mut self, run_state: RunState) {
        self.run_state = self.run_state.max(run_state);
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// Returns the previous value.
    pub fn set_paused(&mut self, is_paused: bool) -> bool {
        std::mem::replace(&mut self.is_paused, is_paused)
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing
    }

    pub fn close(&mut self) {
        self.is_closing = true;
    }

    /// Returns whether anything happens when the pool becomes idle.
    pub fn needs_idle_check(&self) -> bool {
        self.has_idle_waiters || self.is_closing || !self.is_running()
    }

    pub fn idle_epoch(&self) -> u64 {
        self.idle_epoch
    }

    pub fn add_idle_waiter(&mut self) {
        self.has_idle_waiters = true;
    }

    /// Records that the pool is idle. Returns whether waiters must be woken.
    pub fn report_idle(&mut self) -> bool {
        self.idle_epoch += u64::from(self.has_idle_waiters);
        std::mem::take(&mut self.has_idle_waiters)
    }
}
