//! Spinning before blocking, for as long as recent spins have succeeded.

use std::cell::{Cell, LazyCell};

use super::{
    primitives::{const_thread_local, spin_loop},
    yielder::AdaptiveYielder,
};
use crate::sys::clock::{self, Deadline};

/// About the combined cost of blocking and being woken.
const ADAPTIVE_SPIN_NS: i64 = 40_000;
/// After a longer wait than this, the next is not expected to be short.
const SHORT_WAIT_NS: i64 = 200_000;
/// Bounds the number of waits that skip their spin after a series of failed spins.
const MAX_PENALTY: u8 = 63;
const POLLS_PER_CLOCK_READ: u32 = if cfg!(loom) { 1 } else { 8 };

/// How long a thread may spin, in nanoseconds.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Spin(pub i64);

impl Spin {
    pub const NEVER: Self = Self(0);
    pub const ADAPTIVE: Self = Self(-1);
    /// As [`Self::ADAPTIVE`] for a single CPU, on which a thread may yield but never spins.
    pub const YIELD_ONLY: Self = Self(-2);

    #[inline]
    pub fn is_adaptive(self) -> bool {
        self.0 < 0
    }

    /// Packs the value into whole microseconds, up to 32 ms.
    #[inline]
    pub fn pack(self) -> i16 {
        if self.0 <= 0 {
            self.0 as i16
        } else {
            ((self.0 - 1) / 1000 + 1).min(i16::MAX.into()) as i16
        }
    }

    #[inline]
    pub fn unpack(packed: i16) -> Self {
        Self(if packed <= 0 { packed.into() } else { i64::from(packed) * 1000 })
    }

    /// Spins, and then calls `block` repeatedly, until `is_ready` holds or `deadline` passes.
    /// Returns whether it holds.
    pub fn wait_until(
        self,
        deadline: Deadline,
        is_ready: impl Fn() -> bool,
        mut block: impl FnMut(),
    ) -> bool {
        const_thread_local! { static SPINNER: Cell<AdaptiveSpinner> = Cell::new(AdaptiveSpinner::NEW); }
        if is_ready() || deadline.has_passed() {
            return is_ready();
        }
        let start = LazyCell::new(clock::now);
        let mut spinner = SPINNER.with(Cell::get);
        let budget_ns = spinner.take_budget(self);
        let spin_deadline = || Deadline(*start).plus(budget_ns).min(deadline);
        // No timer ends a yield.
        let has_succeeded = deadline == Deadline::NEVER
            && spinner.try_yield(self, || is_ready().into())
            || budget_ns > 0 && spinner.spin(spin_deadline, &is_ready);
        if !has_succeeded {
            let start = self.is_adaptive().then(|| *start);
            while !is_ready() && !deadline.has_passed() {
                block();
            }
            if let Some(start) = start {
                spinner.record_blocking_wait(start);
            }
        }
        SPINNER.with(|stored| stored.set(spinner));
        is_ready()
    }

    /// Polls every `interval_ns` for at most `limit_ns`, if this thread's recent polls succeeded.
    pub fn poll_briefly(self, limit_ns: i64, interval_ns: i64, mut poll: impl FnMut() -> bool) {
        const_thread_local! { static SPINNER: Cell<AdaptiveSpinner> = Cell::new(AdaptiveSpinner::NEW); }
        let mut spinner = SPINNER.with(Cell::get);
        let budget_ns = spinner.take_budget(self).min(limit_ns);
        if budget_ns > 0 {
            let deadline = Deadline::after(budget_ns + interval_ns);
            let succeeded = loop {
                spin_for(interval_ns);
                let succeeded = poll();
                if succeeded || cfg!(loom) || deadline.has_passed() {
                    break succeeded;
                }
            };
            spinner.record_spin(succeeded);
        }
        SPINNER.with(|stored| stored.set(spinner));
    }
}

/// One thread's history of whether spinning has succeeded.
#[derive(Clone, Copy)]
pub struct AdaptiveSpinner {
    last_wait_was_long: bool,
    penalty: u8,
    spins_to_skip: u8,
    yielder: AdaptiveYielder,
}

impl AdaptiveSpinner {
    pub const NEW: Self = Self {
        last_wait_was_long: false,
        penalty: 0,
        spins_to_skip: 0,
        yielder: AdaptiveYielder::NEW,
    };

    /// Returns how long to spin in the wait that starts now.
    pub fn take_budget(&mut self, spin: Spin) -> i64 {
        if spin != Spin::ADAPTIVE {
            return spin.0.max(0);
        }
        let skips = self.last_wait_was_long || self.spins_to_skip > 0;
        self.spins_to_skip = self.spins_to_skip.saturating_sub(1);
        if skips { 0 } else { ADAPTIVE_SPIN_NS }
    }

    /// Calls `poll` until it returns true or the deadline passes, and returns its last result. The
    /// deadline is lazy, so that a spin that succeeds at once does not read the clock.
    pub fn spin(
        &mut self,
        deadline: impl Fn() -> Deadline,
        mut poll: impl FnMut() -> bool,
    ) -> bool {
        loop {
            let succeeded = (0..POLLS_PER_CLOCK_READ).any(|_| {
                spin_loop();
                poll()
            });
            if succeeded || cfg!(loom) || deadline().has_passed() {
                self.record_spin(succeeded);
                return succeeded;
            }
        }
    }

    fn record_spin(&mut self, succeeded: bool) {
        self.penalty = if succeeded { 0 } else { (self.penalty * 2 + 1).min(MAX_PENALTY) };
        self.spins_to_skip = self.penalty / 2;
    }

    /// Records the length of a wait that began at `start` and had to block.
    pub fn record_blocking_wait(&mut self, start: i64) {
        let duration_ns = clock::now() - start;
        self.last_wait_was_long = duration_ns > SHORT_WAIT_NS;
        self.yielder.record_blocking_wait(duration_ns);
    }

    /// See [`AdaptiveYielder::try_yield`].
    #[inline]
    pub fn try_yield(&mut self, spin: Spin, count_ready: impl FnOnce() -> u64) -> bool {
        spin.is_adaptive() && self.yielder.try_yield(count_ready)
    }
}

/// Spins for about `duration_ns`.
#[inline]
pub fn spin_for(duration_ns: i64) {
    if duration_ns > 0 && !cfg!(loom) {
        let deadline = Deadline::after(duration_ns);
        while !deadline.has_passed() {
            spin_loop();
        }
    }
}
