//! The options of one submit.

use super::label::Label;
use crate::{
    config::Rejection,
    error::{Result, ensure},
    sys::clock::FOREVER,
};

/// Strict: a queued task is dequeued only when none of a higher priority is queued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// After all others.
    Low,
    /// The default.
    #[default]
    Normal,
    /// Before all others.
    High,
}

impl Priority {
    pub(crate) const HIGH_TO_LOW: [Self; 3] = [Self::High, Self::Normal, Self::Low];
}

#[derive(Clone, Copy)]
pub struct Options {
    pub priority: Priority,
    /// `None` for the pool's policy.
    pub rejection: Option<Rejection>,
    pub admit_timeout_ns: i64,
    pub deadline_ns: i64,
    pub delay_ns: i64,
    pub period_ns: i64,
    pub fixed_delay: bool,
    pub label: Label,
    /// Fail rather than start a thread, block or call user code.
    pub is_nonblocking: bool,
    /// The caller will retry if the pool is full, so that does not count as a rejection.
    pub will_retry: bool,
    /// Queue the task even past the capacity of its pool or strand.
    pub overflows: bool,
    pub dependency_count: u32,
    pub run_after_failure: bool,
    /// The last of the submit's subscriptions is a strand.
    pub is_in_strand: bool,
}

impl Options {
    pub const DEFAULT: Self = Self {
        priority: Priority::Normal,
        rejection: None,
        admit_timeout_ns: 0,
        deadline_ns: FOREVER,
        delay_ns: 0,
        period_ns: 0,
        fixed_delay: false,
        label: Label::NONE,
        is_nonblocking: false,
        will_retry: false,
        overflows: false,
        dependency_count: 0,
        run_after_failure: false,
        is_in_strand: false,
    };

    #[inline]
    pub fn validate(&self) -> Result<()> {
        ensure!(self.period_ns >= 0, "period_ns ({}) is negative", self.period_ns);
        ensure!(
            !self.fixed_delay || self.period_ns > 0,
            "fixed_delay requires a positive period_ns ({})",
            self.period_ns
        );
        if self.has_prerequisites() { self.validate_composition() } else { Ok(()) }
    }

    #[inline]
    fn validate_composition(&self) -> Result<()> {
        let Self { delay_ns, period_ns, .. } = *self;
        if self.dependency_count > 0 {
            ensure!(delay_ns <= 0, "dependencies cannot be combined with delay_ns ({})", delay_ns);
            ensure!(
                period_ns == 0,
                "dependencies cannot be combined with period_ns ({})",
                period_ns
            );
        }
        if self.is_in_strand {
            ensure!(delay_ns <= 0, "strand cannot be combined with delay_ns ({})", delay_ns);
            ensure!(period_ns == 0, "strand cannot be combined with period_ns ({})", period_ns);
        }
        Ok(())
    }

    #[inline]
    pub fn has_prerequisites(&self) -> bool {
        self.dependency_count > 0 || self.is_in_strand
    }

    #[inline]
    pub fn has_deadline(&self) -> bool {
        self.deadline_ns != FOREVER
    }

    #[inline]
    pub fn needs_timer(&self) -> bool {
        self.has_deadline() || self.delay_ns > 0 || self.period_ns > 0
    }

    #[inline]
    pub fn needs_trailer(&self) -> bool {
        self.has_deadline() || self.period_ns > 0 || !self.label.as_ptr().is_null()
    }

    #[inline]
    pub fn needs_header(&self) -> bool {
        self.needs_trailer() || self.delay_ns > 0 || self.has_prerequisites()
    }
}
