//! Reads how much time this process, other processes and the hypervisor took on some CPUs.

use std::{fs, time::Duration};

use logwheel_load::CpuTimes;
use logwheel_report::DISTURBING_SHARE;

use super::process::Process;

/// These are columns of /proc/stat.
const USER: usize = 0;
const NICE: usize = 1;
const SYSTEM: usize = 2;
const STEAL: usize = 7;

/// Returns whether other processes disturbed a run by taking this time, and this share of its CPUs. A shorter
/// time cannot be told from the rounding of the kernel's ticks.
pub fn is_disturbing(time: Duration, share: f64) -> bool {
    share >= DISTURBING_SHARE && time >= Duration::from_millis(100)
}

/// Returns the steal time of `cpus`, summed, since the machine started.
pub fn stolen_time(cpus: &[usize]) -> Option<Duration> {
    sum_of_columns(cpus, &[STEAL])
}

/// Returns what this process has spent, and all processes on `cpus`. Interrupts are left out, since the load causes
/// them.
pub fn times(cpus: &[usize]) -> CpuTimes {
    CpuTimes {
        machine_id: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
        cpus: cpus.len(),
        own: Process::this().cpu_time().unwrap_or_default(),
        busy: sum_of_columns(cpus, &[USER, NICE, SYSTEM]).unwrap_or_default(),
    }
}

fn sum_of_columns(cpus: &[usize], columns: &[usize]) -> Option<Duration> {
    let ticks_in = |line: &str| {
        let (cpu, times) = line.strip_prefix("cpu")?.split_once(' ')?;
        let column = |column: &usize| times.split(' ').nth(*column)?.parse::<u64>().ok();
        cpus.contains(&cpu.parse().ok()?).then(|| columns.iter().filter_map(column).sum::<u64>())
    };
    let ticks: u64 = fs::read_to_string("/proc/stat").ok()?.lines().filter_map(ticks_in).sum();
    Some(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
}
