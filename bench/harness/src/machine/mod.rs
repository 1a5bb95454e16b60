//! This machine: what it is, and the few things that the harness does to it.

pub mod balloon;
pub mod cpu_time;
pub mod cpus;
pub mod disk;
pub mod network;
mod proc;
pub mod process;

use logwheel_report::Environment;

use self::proc::{proc_kib_as_bytes, proc_text};

/// Returns the parts of a report's environment that do not depend on a plan.
pub fn environment() -> Environment {
    Environment {
        kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
        cpu: proc_text("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into()),
        memory_bytes: memory_bytes().unwrap_or(0),
        ..Environment::default()
    }
}

pub fn memory_bytes() -> Option<u64> {
    proc_kib_as_bytes("/proc/meminfo", "MemTotal")
}
