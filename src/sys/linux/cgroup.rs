//! The CPU quota of the process's control group, read without allocating.

use std::path::Path;

use super::file::read_file;

const ROOT: &str = "/sys/fs/cgroup";
const BUFFER_SIZE: usize = 4096;

/// Returns the tightest quota of this cgroup and its ancestors, in CPUs, rounded up.
pub fn read_cpu_quota() -> Option<usize> {
    let mut buffer = [0; BUFFER_SIZE];
    let memberships = read_file(format_args!("/proc/self/cgroup"), &mut buffer)?;
    let quotas = memberships.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let read_quota = match controllers {
            "" => read_v2_quota,
            _ if controllers.split(',').any(|name| name == "cpu") => read_v1_quota,
            _ => return None,
        };
        Path::new(path).ancestors().filter_map(|directory| read_quota(directory.to_str()?)).min()
    });
    quotas.min()
}

fn read_v2_quota(directory: &str) -> Option<usize> {
    let mut buffer = [0; 64];
    let text = read_file(format_args!("{ROOT}{directory}/cpu.max"), &mut buffer)?;
    let (quota, period) = text.split_once(' ')?;
    divide_quota(quota, period)
}

fn read_v1_quota(directory: &str) -> Option<usize> {
    let (mut quota, mut period) = ([0; 32], [0; 32]);
    divide_quota(
        read_file(format_args!("{ROOT}/cpu{directory}/cpu.cfs_quota_us"), &mut quota)?,
        read_file(format_args!("{ROOT}/cpu{directory}/cpu.cfs_period_us"), &mut period)?,
    )
}

/// Returns `None` for an unlimited quota, which is "max" or "-1".
fn divide_quota(quota: &str, period: &str) -> Option<usize> {
    let (quota, period): (usize, usize) = (quota.trim().parse().ok()?, period.trim().parse().ok()?);
    (period > 0).then(|| quota.div_ceil(period).max(1))
}
