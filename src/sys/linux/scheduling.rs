//! A thread's CPU affinity, nice value and scheduling policy, and the number of usable CPUs.

use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::*};

use super::{cancellation::without_cancellation, cgroup, file::read_file};
use crate::{
    error::{Result, ensure},
    sys::clock,
};

/// The most CPUs that Linux can be configured for. glibc's `cpu_set_t` holds only 1,024.
pub const MAX_CPU_COUNT: usize = 8192;
const WORD_BITS: usize = usize::BITS as usize;

#[derive(Clone, PartialEq)]
struct CpuSet([usize; MAX_CPU_COUNT / WORD_BITS]);

impl CpuSet {
    const EMPTY: Self = Self([0; _]);

    /// On Linux, process 0 means the calling thread alone.
    fn of_this_thread() -> Self {
        let mut set = Self::EMPTY;
        // SAFETY: the set is writable for the size given.
        unsafe { libc::sched_getaffinity(0, size_of::<Self>(), set.0.as_mut_ptr().cast()) };
        set
    }

    /// Returns whether the kernel accepted the set.
    fn apply(&self) -> bool {
        // SAFETY: the set is readable for the size given.
        unsafe { libc::sched_setaffinity(0, size_of::<Self>(), self.0.as_ptr().cast()) == 0 }
    }

    fn contains(&self, cpu: usize) -> bool {
        self.0.get(cpu / WORD_BITS).is_some_and(|word| word >> (cpu % WORD_BITS) & 1 == 1)
    }

    fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }
}

/// The policy and priority go through system calls, since musl's functions for them always fail. The
/// kernel's `sched_param` holds only the priority.
pub struct Scheduling {
    cpus: CpuSet,
    nice: i32,
    policy: i32,
    priority: i32,
}

impl Scheduling {
    fn of_this_thread() -> Self {
        // SAFETY: `priority` is writable.
        unsafe {
            // A sandbox may refuse the call.
            let policy =
                (libc::syscall(libc::SYS_sched_getscheduler, 0) as i32).max(libc::SCHED_OTHER);
            let mut priority = 0;
            if policy != libc::SCHED_OTHER {
                libc::syscall(libc::SYS_sched_getparam, 0, &raw mut priority);
            }
            let nice = libc::getpriority(libc::PRIO_PROCESS, 0);
            Self { cpus: CpuSet::of_this_thread(), nice, policy, priority }
        }
    }

    /// Returns what a thread started by this one would inherit, overridden by `nice` and by `cpus`
    /// unless that is empty.
    pub fn capture(cpus: &[i32], nice: Option<i32>) -> Result<Self> {
        let mut this = Self::of_this_thread();
        if this.policy & libc::SCHED_RESET_ON_FORK != 0 {
            (this.policy, this.nice) = match this.policy & !libc::SCHED_RESET_ON_FORK {
                libc::SCHED_FIFO | libc::SCHED_RR | libc::SCHED_DEADLINE => (libc::SCHED_OTHER, 0),
                policy => (policy, this.nice.max(0)),
            };
            this.priority = 0;
        }
        if let Some(nice) = nice {
            ensure!((-20..=19).contains(&nice), "nice ({}) must be from -20 to 19", nice);
            this.nice = nice;
        }
        if !cpus.is_empty() {
            this.cpus = validate_cpus(cpus, &this.cpus)?;
        }
        Ok(this)
    }

    /// Applies the settings to this thread, as far as its privileges allow. Sets only what differs,
    /// since a sandbox may kill a process that makes these calls.
    pub fn apply(&self) {
        let current = Self::of_this_thread();
        if current.cpus != self.cpus {
            self.cpus.apply();
        }
        // SAFETY: `priority` is readable.
        unsafe {
            if (current.policy, current.priority) != (self.policy, self.priority) {
                libc::syscall(
                    libc::SYS_sched_setscheduler,
                    0,
                    self.policy,
                    &raw const self.priority,
                );
            }
            if current.nice != self.nice {
                libc::setpriority(libc::PRIO_PROCESS, 0, self.nice);
            }
        }
    }

    /// Returns the number of CPUs in the affinity mask, at least 1.
    pub fn count_cpus(&self) -> usize {
        self.cpus.len().max(1)
    }

    /// Returns the number of CPUs in this mask or the calling thread's.
    pub fn count_cpus_with_caller(&self) -> usize {
        let words = CpuSet::of_this_thread().0.into_iter().zip(self.cpus.0);
        words.map(|(caller, own)| (caller | own).count_ones() as usize).sum()
    }
}

/// Returns the subset of `cpus` that the kernel grants, found by briefly applying it to this thread.
fn validate_cpus(cpus: &[i32], current: &CpuSet) -> Result<CpuSet> {
    let configured = count_configured_cpus().min(MAX_CPU_COUNT);
    let mut requested = CpuSet::EMPTY;
    for &cpu in cpus {
        let index = usize::try_from(cpu).unwrap_or(usize::MAX);
        // Without /sys, `configured` is only the number of the caller's own CPUs.
        let exists = index < configured || current.contains(index);
        ensure!(exists, "cpus names a CPU ({}) that this machine does not have", cpu);
        requested.0[index / WORD_BITS] |= 1 << (index % WORD_BITS);
    }
    if requested == *current {
        return Ok(requested);
    }
    ensure!(
        requested.apply(),
        "the kernel refused the cpus list, with its first CPU ({})",
        cpus[0]
    );
    let granted = CpuSet::of_this_thread();
    current.apply();
    Ok(granted)
}

/// Returns the number of CPUs that the machine can have. musl's `sysconf` counts only the caller's.
fn count_configured_cpus() -> usize {
    let mut buffer = [0; 256];
    let ranges = read_file(format_args!("/sys/devices/system/cpu/possible"), &mut buffer);
    let last = ranges.and_then(|text| text.trim().rsplit(['-', ',']).next()?.parse::<usize>().ok());
    // SAFETY: takes no pointer.
    let ask_libc = || without_cancellation(|| unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) });
    last.map_or_else(|| usize::try_from(ask_libc()).unwrap_or(MAX_CPU_COUNT), |last| last + 1)
}

/// Returns the cgroup's CPU quota, rounded up, or `usize::MAX`. Reading it takes longer than
/// creating a pool, so a recent value is reused unless `refresh` is set.
pub fn get_cpu_quota(refresh: bool) -> usize {
    const MAX_AGE_NS: i64 = 100_000_000;
    static QUOTA: AtomicUsize = AtomicUsize::new(usize::MAX);
    static EXPIRY: AtomicI64 = AtomicI64::new(0);
    let now = clock::now();
    if !cfg!(loom) && (refresh || now >= EXPIRY.load(Acquire)) {
        QUOTA.store(cgroup::read_cpu_quota().unwrap_or(usize::MAX), Relaxed);
        EXPIRY.store(now + MAX_AGE_NS, Release);
    }
    QUOTA.load(Relaxed)
}
