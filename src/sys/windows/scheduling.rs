//! A thread's processor affinity and priority, and the number of usable CPUs.
//!
//! Windows divides the CPUs into processor groups of at most 64, and an affinity mask lies within
//! one group. The library numbers the CPUs consecutively across the groups.

use std::ptr;

use windows_sys::Wdk::System::SystemServices::RtlGetVersion;
use windows_sys::Win32::System::{
    JobObjects::{
        JOB_OBJECT_CPU_RATE_CONTROL_ENABLE, JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP,
        JOBOBJECT_CPU_RATE_CONTROL_INFORMATION, JobObjectCpuRateControlInformation,
        QueryInformationJobObject,
    },
    SystemInformation::{GROUP_AFFINITY, OSVERSIONINFOW},
    Threading::{
        ALL_PROCESSOR_GROUPS, GetActiveProcessorCount, GetActiveProcessorGroupCount,
        GetCurrentProcess, GetCurrentThread, GetProcessAffinityMask, GetProcessGroupAffinity,
        GetThreadGroupAffinity, GetThreadPriority, SetThreadGroupAffinity, SetThreadPriority,
        THREAD_PRIORITY_ABOVE_NORMAL, THREAD_PRIORITY_BELOW_NORMAL, THREAD_PRIORITY_HIGHEST,
        THREAD_PRIORITY_IDLE, THREAD_PRIORITY_LOWEST, THREAD_PRIORITY_NORMAL,
    },
};

use crate::error::{Result, ensure, error};

pub const MAX_CPU_COUNT: usize = 8192;
const MAX_GROUP_COUNT: usize = MAX_CPU_COUNT / 64;

#[derive(Clone, Copy, PartialEq)]
enum Affinity {
    Mask {
        group: u16,
        mask: usize,
    },
    /// Every CPU of several groups, which is a thread's default from Windows 11 on.
    Unrestricted {
        cpu_count: usize,
    },
}

impl Affinity {
    fn of_this_thread() -> Self {
        let mut affinity = GROUP_AFFINITY::default();
        // SAFETY: `affinity` is writable.
        unsafe { GetThreadGroupAffinity(GetCurrentThread(), &mut affinity) };
        let (group, mask) = (affinity.Group, affinity.Mask);
        let has_whole_group = || mask.count_ones() as usize == count_group_cpus(group);
        match ProcessGroups::query().as_slice() {
            groups @ [_, _, ..] if has_whole_group() && can_threads_span_groups() => {
                Self::Unrestricted { cpu_count: groups.iter().copied().map(count_group_cpus).sum() }
            }
            _ => Self::Mask { group, mask },
        }
    }

    /// Checks `cpus` without applying it, which would confine the calling thread to one group.
    fn from_cpus(cpus: &[i32]) -> Result<Self> {
        let (group, mut mask) = (locate_cpu(cpus[0])?.0, 0);
        let allowed_mask = get_allowed_mask(group);
        for &cpu in cpus {
            let (cpu_group, bit) = locate_cpu(cpu)?;
            ensure!(
                cpu_group == group,
                "cpus names a CPU ({}) outside the processor group of its first CPU ({})",
                cpu,
                cpus[0]
            );
            ensure!(
                allowed_mask & bit != 0,
                "cpus names a CPU ({}) outside the affinity mask of the process",
                cpu
            );
            mask |= bit;
        }
        Ok(Self::Mask { group, mask })
    }

    fn count_cpus(self) -> usize {
        match self {
            Self::Mask { mask, .. } => mask.count_ones() as usize,
            Self::Unrestricted { cpu_count } => cpu_count,
        }
    }
}

fn count_group_cpus(group: u16) -> usize {
    // SAFETY: takes no pointer.
    unsafe { GetActiveProcessorCount(group) as usize }
}

/// Returns whether this is Windows 11, Server 2022 or later. Earlier versions keep each thread in one
/// group, even if the process has several.
fn can_threads_span_groups() -> bool {
    const FIRST_BUILD: u32 = 20348;
    let size = size_of::<OSVERSIONINFOW>() as u32;
    let mut version = OSVERSIONINFOW { dwOSVersionInfoSize: size, ..Default::default() };
    // SAFETY: `version` is writable, and holds its size.
    unsafe { RtlGetVersion(&mut version) };
    version.dwBuildNumber >= FIRST_BUILD
}

/// The groups in which the process has an affinity. The kernel requires the array to be 4-byte aligned.
#[repr(C, align(4))]
struct ProcessGroups {
    groups: [u16; MAX_GROUP_COUNT],
    count: u16,
}

impl ProcessGroups {
    /// Returns no groups if the call fails.
    fn query() -> Self {
        let mut this = Self { groups: [0; _], count: MAX_GROUP_COUNT as u16 };
        let groups = this.groups.as_mut_ptr();
        // SAFETY: the array is writable for `count` groups.
        unsafe {
            if GetActiveProcessorGroupCount() == 1 {
                this.count = 1;
            } else if GetProcessGroupAffinity(GetCurrentProcess(), &mut this.count, groups) == 0 {
                this.count = 0;
            }
        }
        this
    }

    fn as_slice(&self) -> &[u16] {
        &self.groups[..self.count.into()]
    }
}

/// Returns the CPUs of `group` that a thread may use. Only a process in one group has a mask.
fn get_allowed_mask(group: u16) -> usize {
    let (mut process_mask, mut system_mask) = (usize::MAX, 0);
    if ProcessGroups::query().as_slice() == [group] {
        // SAFETY: both outputs are writable.
        unsafe { GetProcessAffinityMask(GetCurrentProcess(), &mut process_mask, &mut system_mask) };
    }
    process_mask
}

/// Returns the group of `cpu`, and its bit in that group's mask.
fn locate_cpu(cpu: i32) -> Result<(u16, usize)> {
    let mut index = usize::try_from(cpu).unwrap_or(usize::MAX);
    // SAFETY: takes no argument.
    for group in 0..unsafe { GetActiveProcessorGroupCount() } {
        match index.checked_sub(count_group_cpus(group)) {
            Some(remainder) => index = remainder,
            None => return Ok((group, 1 << index)),
        }
    }
    Err(error!(Invalid, "cpus names a CPU ({}) that this machine does not have", cpu))
}

fn to_thread_priority(nice: i32) -> Result<i32> {
    Ok(match nice {
        -20..=-10 => THREAD_PRIORITY_HIGHEST,
        -9..=-1 => THREAD_PRIORITY_ABOVE_NORMAL,
        0 => THREAD_PRIORITY_NORMAL,
        1..=9 => THREAD_PRIORITY_BELOW_NORMAL,
        10..=18 => THREAD_PRIORITY_LOWEST,
        19 => THREAD_PRIORITY_IDLE,
        _ => return Err(error!(Invalid, "nice ({}) must be from -20 to 19", nice)),
    })
}

pub struct Scheduling {
    affinity: Affinity,
    priority: i32,
}

impl Scheduling {
    /// Returns the calling thread's settings, overridden by `nice` and by `cpus` unless that is empty.
    pub fn capture(cpus: &[i32], nice: Option<i32>) -> Result<Self> {
        let priority = match nice {
            Some(nice) => to_thread_priority(nice)?,
            // SAFETY: the calling thread is valid.
            None => unsafe { GetThreadPriority(GetCurrentThread()) },
        };
        let affinity = match cpus {
            [] => Affinity::of_this_thread(),
            _ => Affinity::from_cpus(cpus)?,
        };
        Ok(Self { affinity, priority })
    }

    /// Applies the settings to this thread, which is new and so has the defaults of the process.
    pub fn apply(&self) {
        if let Affinity::Mask { group, mask } = self.affinity {
            let affinity = GROUP_AFFINITY { Mask: mask, Group: group, ..Default::default() };
            // SAFETY: `affinity` is readable, and the output is optional.
            unsafe { SetThreadGroupAffinity(GetCurrentThread(), &affinity, ptr::null_mut()) };
        }
        // SAFETY: the calling thread is valid.
        unsafe { SetThreadPriority(GetCurrentThread(), self.priority) };
    }

    /// Returns the number of CPUs in the affinity, at least 1.
    pub fn count_cpus(&self) -> usize {
        self.affinity.count_cpus().max(1)
    }

    /// Returns the number of CPUs in this affinity or the calling thread's.
    pub fn count_cpus_with_caller(&self) -> usize {
        match (self.affinity, Affinity::of_this_thread()) {
            (Affinity::Mask { group, mask }, Affinity::Mask { group: other, mask: other_mask })
                if group == other =>
            {
                (mask | other_mask).count_ones() as usize
            }
            (_, Affinity::Unrestricted { cpu_count }) => cpu_count,
            (own, caller) => own.count_cpus() + caller.count_cpus(),
        }
    }
}

/// Returns the hard CPU limit of the process's job object, in CPUs rounded up, or `usize::MAX`.
pub fn get_cpu_quota(_refresh: bool) -> usize {
    const HARD_CAP: u32 = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
    /// The rate that stands for every CPU of the machine.
    const FULL_RATE: usize = 10_000;
    let mut control = JOBOBJECT_CPU_RATE_CONTROL_INFORMATION::default();
    // SAFETY: `control` is writable for the size given, and stays zero without a job.
    let rate = unsafe {
        QueryInformationJobObject(
            ptr::null_mut(),
            JobObjectCpuRateControlInformation,
            (&raw mut control).cast(),
            size_of_val(&control) as u32,
            ptr::null_mut(),
        );
        control.Anonymous.CpuRate as usize
    };
    if control.ControlFlags & HARD_CAP != HARD_CAP {
        return usize::MAX;
    }
    (rate * count_group_cpus(ALL_PROCESSOR_GROUPS)).div_ceil(FULL_RATE).max(1)
}
