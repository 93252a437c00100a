//! A thread's quality-of-service class, and the number of CPUs.

use std::ffi::{c_int, c_uint};

use crate::error::{Result, ensure, error};

pub const MAX_CPU_COUNT: usize = 8192;
const QOS_CLASS_UNSPECIFIED: c_uint = 0;

// The libc crate binds the class as an enum that lacks some of the system's values.
unsafe extern "C" {
    fn pthread_get_qos_class_np(
        thread: libc::pthread_t,
        class: *mut c_uint,
        relative_priority: *mut c_int,
    ) -> c_int;
    safe fn pthread_set_qos_class_self_np(class: c_uint, relative_priority: c_int) -> c_int;
}

pub struct Scheduling {
    class: c_uint,
    relative_priority: c_int,
}

impl Scheduling {
    /// Returns the calling thread's class. A thread has neither an affinity nor a nice value.
    pub fn capture(cpus: &[i32], nice: Option<i32>) -> Result<Self> {
        ensure!(cpus.is_empty(), "cpus is set, but macOS has no CPU affinity");
        if let Some(nice) = nice {
            return Err(error!(
                Invalid,
                "nice ({}) is set, but macOS has no per-thread nice value", nice
            ));
        }
        let (mut class, mut relative_priority) = (QOS_CLASS_UNSPECIFIED, 0);
        // SAFETY: both outputs are writable.
        unsafe {
            pthread_get_qos_class_np(libc::pthread_self(), &mut class, &mut relative_priority)
        };
        Ok(Self { class, relative_priority })
    }

    /// Applies the class to this thread.
    pub fn apply(&self) {
        if self.class != QOS_CLASS_UNSPECIFIED {
            pthread_set_qos_class_self_np(self.class, self.relative_priority);
        }
    }

    /// Returns the number of online CPUs, at least 1.
    pub fn count_cpus(&self) -> usize {
        // SAFETY: takes no pointer.
        unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
    }

    pub fn count_cpus_with_caller(&self) -> usize {
        self.count_cpus()
    }
}

/// Returns `usize::MAX`, since a process has no CPU quota.
pub fn get_cpu_quota(_refresh: bool) -> usize {
    usize::MAX
}
