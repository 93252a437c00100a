//! The settings of a pool's threads. They come from the pool's creator, rather than from whichever
//! submitter causes a thread to start.

use std::{ffi::CStr, fmt::Display};

use crate::{
    error::{Result, ensure, error},
    heap::{try_box, try_collect},
    sys::{
        float_mode::FloatMode,
        scheduling::{self, Scheduling},
        signals::{HAS_MASKS, SignalMask},
        thread::{self, Runnable},
    },
};

pub const DEFAULT_NAME: &CStr = c"bobbin";
pub const DEFAULT_STACK_SIZE: usize = 8 << 20;
/// Enough for the pool's own frames and a signal handler.
const MIN_STACK_SIZE: usize = 128 << 10;
/// A multiple of every page size in use.
const STACK_ALIGNMENT: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SignalPolicy {
    /// The creator's mask and `SIGPIPE` while running user code, and as `Block` while parked.
    #[default]
    BlockWhileParked,
    /// All but the thread-directed signals are blocked.
    Block,
    /// The creator's mask.
    Inherit,
}

impl SignalPolicy {
    pub fn from_flags(block_signals: bool, inherit_signals: bool) -> Result<Self> {
        match (block_signals, inherit_signals) {
            (false, false) => Ok(Self::BlockWhileParked),
            (true, false) => Ok(Self::Block),
            (false, true) => Ok(Self::Inherit),
            (true, true) => Err(error!(Invalid, "block_signals and inherit_signals are both set")),
        }
    }
}

/// The settings as the user gives them.
#[derive(Clone, Copy)]
pub struct ThreadConfig<'a> {
    pub name: &'a CStr,
    /// 0 for the default.
    pub stack_size: usize,
    /// Empty for the creator's.
    pub cpus: &'a [i32],
    pub nice: Option<i32>,
    pub signals: SignalPolicy,
}

pub struct ThreadSettings {
    name_with_nul: Vec<u8>,
    cpus: Vec<i32>,
    stack_size: usize,
    scheduling: Box<Scheduling>,
    /// The CPUs that the creator and the workers can use between them, within the cgroup's quota.
    pub cpu_count: usize,
    signals: SignalPolicy,
    creator_mask: SignalMask,
    float_mode: FloatMode,
}

impl ThreadSettings {
    /// Completes `config` with the calling thread's own settings.
    pub fn capture(config: ThreadConfig) -> Result<Self> {
        ensure!(
            config.stack_size <= isize::MAX as usize,
            "stack_size ({}) exceeds the address space",
            config.stack_size
        );
        ensure!(
            HAS_MASKS || config.signals != SignalPolicy::Block,
            "block_signals is set, but this system has no signal masks"
        );
        ensure!(
            HAS_MASKS || config.signals != SignalPolicy::Inherit,
            "inherit_signals is set, but this system has no signal masks"
        );
        let no_memory = error!(NoMemory, "out of memory for the thread settings");
        let scheduling = Scheduling::capture(config.cpus, config.nice)?;
        let affinity_count = match config.cpus {
            [] => scheduling.count_cpus(),
            _ => scheduling.count_cpus_with_caller(),
        };
        Ok(Self {
            name_with_nul: try_collect(config.name.to_bytes_with_nul().iter().copied())
                .ok_or(no_memory)?,
            cpus: try_collect(config.cpus.iter().copied()).ok_or(no_memory)?,
            stack_size: match config.stack_size {
                0 => DEFAULT_STACK_SIZE,
                size => size.max(MIN_STACK_SIZE).next_multiple_of(STACK_ALIGNMENT),
            },
            scheduling: try_box(scheduling).ok_or(no_memory)?,
            cpu_count: affinity_count.min(scheduling::get_cpu_quota(false)),
            signals: config.signals,
            creator_mask: SignalMask::of_application(),
            float_mode: FloatMode::current(),
        })
    }

    pub fn name(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.name_with_nul).unwrap_or_default()
    }

    pub fn cpus(&self) -> &[i32] {
        &self.cpus
    }

    /// Returns the number of CPUs that the workers can use now.
    pub fn count_usable_cpus(&self) -> usize {
        self.scheduling.count_cpus().min(scheduling::get_cpu_quota(true))
    }

    /// Starts a thread, which inherits no unblocked signal that it should not receive.
    pub fn spawn(&self, runnable: Runnable) -> Result<()> {
        let blocked = match self.signals {
            SignalPolicy::Inherit => SignalMask::all(),
            _ => SignalMask::all_but_thread_directed(),
        };
        blocked.block_during(|| runnable.spawn(self.stack_size)).ok_or(error!(
            Thread,
            "the system refused to start a thread: a thread or memory limit was reached, or stack_size ({}) does not fit",
            self.stack_size
        ))
    }

    /// Applies the settings, apart from the signal mask, to a thread from [`Self::spawn`].
    pub fn apply(&self, name_suffix: impl Display) {
        thread::set_name(self.name().to_bytes(), name_suffix);
        self.scheduling.apply();
        self.float_mode.apply();
        self.creator_mask.set_as_creator_mask();
    }

    /// Returns whether the mask differs between running user code and being parked.
    pub fn mask_changes_on_park(&self) -> bool {
        self.signals == SignalPolicy::BlockWhileParked
    }

    pub fn apply_running_mask(&self) {
        match self.signals {
            SignalPolicy::BlockWhileParked => self.creator_mask.with_sigpipe().apply(),
            _ => self.apply_parked_mask(),
        }
    }

    pub fn apply_parked_mask(&self) {
        match self.signals {
            SignalPolicy::Inherit => self.creator_mask.apply(),
            _ => SignalMask::all_but_thread_directed().apply(),
        }
    }
}
