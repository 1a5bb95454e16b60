//! What a local process has used.

use std::{collections::BTreeSet, fs, time::Duration};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, setrlimit};

use super::{cpus, proc_kib_as_bytes, proc_text};

#[derive(Clone, Copy, Debug)]
pub struct Process(pub Pid);

impl Process {
    pub fn this() -> Self {
        Self(rustix::process::getpid())
    }

    /// Of all its threads, those that have ended and io_uring's workers included. `None` once it is gone.
    pub fn cpu_time(self) -> Option<Duration> {
        let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(self.0.as_raw_pid())).ok()?;
        clock.now().ok().map(Duration::from)
    }

    pub fn anonymous_memory_bytes(self) -> Option<u64> {
        proc_kib_as_bytes(format!("/proc/{}/status", self.0.as_raw_pid()), "RssAnon")
    }

    /// Where its work runs: the CPUs of the threads that are pinned, or of all threads if none stands out.
    pub fn cpus(self) -> Option<Vec<usize>> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0.as_raw_pid())).ok()?.flatten();
        let thread_ids = threads.filter_map(|thread| Pid::from_raw(thread.file_name().to_str()?.parse().ok()?));
        let mut sets: Vec<_> = thread_ids.filter_map(|thread| cpus::allowed(Some(thread)).ok()).collect();
        let widest = sets.iter().map(Vec::len).max()?;
        if sets.iter().any(|set| set.len() < widest) {
            sets.retain(|set| set.len() < widest);
        }
        Some(BTreeSet::from_iter(sets.concat()).into_iter().collect())
    }
}

/// `None` if there are no processes, or if one is gone and has taken its clock with it.
pub fn total_cpu_time(processes: &[Process]) -> Option<Duration> {
    processes.iter().map(|process| process.cpu_time()).reduce(|sum, one| Some(sum? + one?))?
}

/// Every client has sockets of its own, and the usual soft limit is 1,024.
pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    // Most plans fit the limit as it is.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Whether this process is meant to outlive its terminal, as under `nohup`.
pub fn ignores_hang_up() -> bool {
    let ignored = proc_text("/proc/self/status", "SigIgn").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    ignored.is_none_or(|mask| mask & (1 << (Signal::HUP.as_raw() - 1)) != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_adds_up_and_is_unknown_if_a_part_is() {
        let (this, gone) = (Process::this(), Process(Pid::from_raw(1 << 23).unwrap()));
        let once = this.cpu_time().unwrap();
        assert!(total_cpu_time(&[this; 3]).unwrap() >= 3 * once);
        assert_eq!([total_cpu_time(&[]), total_cpu_time(&[this, gone])], [None; 2]);
    }
}
