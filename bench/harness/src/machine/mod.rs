//! This machine: what it is, and the few things that the harness does to it.

pub mod cpus;
pub mod disk;
pub mod network;
pub mod process;

use std::{fs, path::Path};

use logwheel_report::Environment;

/// The parts that do not depend on a plan.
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

/// What follows `name` on its line of a file in /proc.
fn proc_text(path: impl AsRef<Path>, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let separators = [' ', '\t', ':'];
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(separators))?;
    Some(value.trim_matches(separators).to_owned())
}

fn proc_kib_as_bytes(path: impl AsRef<Path>, name: &str) -> Option<u64> {
    Some(proc_text(path, name)?.trim_end_matches(" kB").parse::<u64>().ok()? * 1024)
}
