//! The errors of calls, and the final statuses of tasks.

use std::{ffi::CStr, fmt};

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or setting is out of range, or contradicts another.
    Invalid,
    /// The pool has no capacity for the task.
    Full,
    /// The pool has been shut down.
    Shutdown,
    /// The timeout elapsed.
    Timeout,
    /// A thread was needed and could not be started.
    Thread,
    /// The wait could never return.
    Deadlock,
    /// The task has started or finished, so it cannot be cancelled.
    Started,
    /// An allocation failed.
    NoMemory,
    /// The handle was inherited through `fork`.
    Forked,
    /// A bug in bobbin itself.
    Internal,
    /// The work finished with a status other than [`Ending::Completed`].
    Ended(Ending),
}

impl ErrorKind {
    /// Returns the `bobbin_status`.
    pub(crate) const fn to_status(self) -> i32 {
        match self {
            Self::Invalid => -1,
            Self::Full => -2,
            Self::Shutdown => -3,
            Self::Timeout => -4,
            Self::Thread => -5,
            Self::Deadlock => -6,
            Self::Started => -7,
            Self::NoMemory => -8,
            Self::Forked => -9,
            Self::Internal => -10,
            Self::Ended(ending) => ending.to_status(),
        }
    }
}

/// A failure. Its message names the offending parameter and its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Error {
    message: &'static Message,
    values: [Value; 2],
}

/// The constant part of an error, so that creating one allocates nothing.
#[derive(PartialEq, Eq)]
pub(crate) struct Message {
    pub kind: ErrorKind,
    /// Has one [`PLACEHOLDER`] for each value.
    pub template: &'static str,
    /// The template without its placeholders, terminated by a NUL.
    pub summary: &'static [u8],
}

const PLACEHOLDER: &str = " ({})";

/// The value of a parameter that an error names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Value {
    Signed(i64),
    Unsigned(usize),
    FloatBits(u64),
}

/// Creates an [`Error`]: `error!(Invalid, "nice ({}) must be from -20 to 19", nice)`.
macro_rules! error {
    ($kind:ident $(($ending:expr))?, $template:expr $(, $value:expr)* $(,)?) => {{
        use $crate::error::{Error, ErrorKind, Message, strip_placeholders};
        const SUMMARY: [u8; $template.len() + 1] = strip_placeholders($template);
        const MESSAGE: Message =
            Message { kind: ErrorKind::$kind $(($ending))?, template: $template, summary: &SUMMARY };
        Error::new(&MESSAGE, &[$($value.into()),*])
    }};
}

/// Returns an [`ErrorKind::Invalid`] error from the enclosing function unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => {
                std::hint::cold_path();
                return Err($crate::error::error!(Invalid, $($message)+));
            }
        }
    };
}

pub(crate) use {ensure, error};

/// Returns `template` without its placeholders, padded with NULs.
pub(crate) const fn strip_placeholders<const SIZE: usize>(template: &str) -> [u8; SIZE] {
    let (mut summary, mut length, mut rest) = ([0; SIZE], 0, template.as_bytes());
    loop {
        rest = match rest {
            [] => return summary,
            [b' ', b'(', b'{', b'}', b')', rest @ ..] => rest,
            [byte, rest @ ..] => {
                summary[length] = *byte;
                length += 1;
                rest
            }
        }
    }
}

impl Error {
    pub(crate) const SHUTDOWN: Self = error!(Shutdown, "the pool has been shut down");
    pub(crate) const TIMEOUT: Self = error!(Timeout, "the wait timed out");
    pub(crate) const FORKED: Self =
        error!(Forked, "the handle was inherited through fork; create a new one in the child");

    #[inline]
    pub(crate) const fn new(message: &'static Message, values: &[Value]) -> Self {
        let mut error = Self { message, values: [Value::Signed(0); 2] };
        error.values.split_at_mut(values.len()).0.copy_from_slice(values);
        error
    }

    /// Returns the category of the failure, for a program to match on.
    pub fn kind(&self) -> ErrorKind {
        self.message.kind
    }

    /// Returns the message without its values.
    pub(crate) fn summary(&self) -> &'static CStr {
        CStr::from_bytes_until_nul(self.message.summary).unwrap_or_default()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = self.message.template.split(PLACEHOLDER);
        f.write_str(parts.next().unwrap_or_default())?;
        parts.zip(self.values).try_for_each(|(part, value)| match value {
            Value::Signed(value) => write!(f, " ({value}){part}"),
            Value::Unsigned(value) => write!(f, " ({value}){part}"),
            Value::FloatBits(bits) => write!(f, " ({}){part}", f64::from_bits(bits)),
        })
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.to_string();
        f.debug_struct("Error").field("kind", &self.kind()).field("message", &message).finish()
    }
}

impl std::error::Error for Error {}

impl From<i32> for Value {
    fn from(value: i32) -> Self {
        Self::Signed(value.into())
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Signed(value)
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Unsigned(value)
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::FloatBits(value.to_bits())
    }
}

/// The final status of an accepted task, which gets exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Its function returned.
    Completed,
    /// It panicked, called [`current::fail`](crate::current::fail), or exited its thread.
    Failed,
    /// It ran, and observed an interrupt.
    Interrupted,
    /// It was cancelled before it started.
    Cancelled,
    /// A discard policy dropped it, or no worker could be started for it.
    Discarded,
    /// Its deadline passed before it started.
    Expired,
}

impl Ending {
    /// Indexed by discriminant.
    pub(crate) const ALL: [Self; 6] = [
        Self::Completed,
        Self::Failed,
        Self::Interrupted,
        Self::Cancelled,
        Self::Discarded,
        Self::Expired,
    ];

    /// Returns the name that metrics and traces use.
    pub(crate) fn name(self) -> &'static str {
        ["completed", "failed", "interrupted", "cancelled", "discarded", "expired"][self as usize]
    }

    /// Returns whether the task's function was called.
    #[inline]
    pub(crate) fn has_run(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Interrupted)
    }

    /// Returns the `bobbin_status` that `done` callbacks receive.
    #[inline]
    pub(crate) const fn to_status(self) -> i32 {
        if matches!(self, Self::Completed) { 0 } else { -10 - self as i32 }
    }

    /// The inverse of [`Self::to_status`].
    #[inline]
    pub(crate) fn from_status(status: i32) -> Option<Self> {
        Self::ALL.into_iter().find(|ending| ending.to_status() == status)
    }

    /// Returns `Ok` for [`Ending::Completed`], and otherwise an error of kind [`ErrorKind::Ended`].
    #[inline]
    pub fn into_result(self) -> Result<()> {
        Err(match self {
            Self::Completed => return Ok(()),
            Self::Failed => error!(Ended(Ending::Failed), "the task failed"),
            Self::Interrupted => error!(Ended(Ending::Interrupted), "the task was interrupted"),
            Self::Cancelled => error!(Ended(Ending::Cancelled), "the task was cancelled"),
            Self::Discarded => error!(Ended(Ending::Discarded), "the task was discarded"),
            Self::Expired => error!(
                Ended(Ending::Expired),
                "the task expired: its deadline passed before it started"
            ),
        })
    }
}
