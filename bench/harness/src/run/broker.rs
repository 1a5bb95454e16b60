//! A broker that the harness starts, in a scratch folder that goes when it does.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use logwheel_report::printable;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus, kill_process_group, waitid};
use tempfile::TempDir;

use crate::machine::{cpus, process::Process};

/// The kernel frees a dead process's rings, and the memory locked for them, a moment later.
const RING_TEARDOWN: Duration = Duration::from_millis(50);
const LOG_LINES_SHOWN: usize = 12;

/// Reading ends when the harness does, however that came about. It then does what `drop` had no chance to.
const WATCHDOG_SCRIPT: &str = r#"read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2""#;

pub struct OwnBroker {
    child: Child,
    watchdog: Option<Child>,
    scratch: TempDir,
}

impl OwnBroker {
    pub fn start(
        binary: &Path,
        port: u16,
        cpus: &[usize],
        config: &BTreeMap<String, String>,
        parent: &Path,
    ) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("logwheel-bench-").tempdir_in(parent);
        let scratch = scratch.with_context(|| {
            format!("cannot make a scratch folder under {}; choose another with --data-dir", parent.display())
        })?;
        let log = File::create(scratch.path().join("log"))?;
        let mut command = Command::new(binary);
        command.args(["serve", "--listen", &format!("127.0.0.1:{port}"), "--cores", &cpus::show(cpus)]);
        command.arg("--data-dir").arg(scratch.path().join("data"));
        command.args(config.iter().flat_map(|(key, value)| ["--override".into(), format!("{key}={value}")]));
        // In a group of its own it misses the terminal's Ctrl-C, which would look like a crash to the load.
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);

        // A child inherits the CPUs of the thread that starts it, and so do the threads that it does not pin.
        let spawn = || cpus::confine_to(cpus).and_then(|()| Ok(command.spawn()?));
        let child = thread::scope(|scope| scope.spawn(spawn).join().expect("spawning does not panic"));
        let child = child.with_context(|| format!("cannot start {}", binary.display()))?;

        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG_SCRIPT, "logwheel-watchdog", &child.id().to_string()]).arg(scratch.path());
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        // An image without a shell can still run benchmarks.
        Ok(Self { child, watchdog: watchdog.spawn().ok(), scratch })
    }

    /// `None` until it listens.
    pub fn address(&self) -> Option<String> {
        let log = self.log();
        log.split_inclusive('\n')
            .find_map(|line| Some(line.strip_prefix("listening on ")?.strip_suffix('\n')?.to_owned()))
    }

    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(kill_process_group(self.process().0, signal)?)
    }

    pub fn process(&self) -> Process {
        Process(Pid::from_child(&self.child))
    }

    pub fn data_dir(&self) -> PathBuf {
        self.scratch.path().join("data")
    }

    /// How it ended and what it said last, if it has ended.
    pub fn ending(&self) -> Option<String> {
        let status = self.status()?;
        let how = match status.terminating_signal() {
            Some(signal) => format!("was killed by signal {signal}"),
            None => format!("exited with status {}", status.exit_status()?),
        };
        Some(how + &self.last_words())
    }

    pub fn has_exited_cleanly(&self) -> bool {
        self.status().is_some_and(|status| status.exit_status() == Some(0))
    }

    fn status(&self) -> Option<WaitIdStatus> {
        // Not reaped yet, so that its CPU clock stays, and no other process can take its id before its group is killed.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(self.process().0), options).ok()?
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.scratch.path().join("log")).unwrap_or_default()).into_owned()
    }

    pub fn last_words(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().filter(|line| !line.starts_with("listening on ")).collect();
        let last = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
        last.iter().map(|line| format!("\n  | {}", printable(line))).collect()
    }
}

impl Drop for OwnBroker {
    /// A clean stop would only write out data that is about to be removed.
    fn drop(&mut self) {
        let _ = self.signal(Signal::KILL);
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
        let _ = self.child.wait();
        thread::sleep(RING_TEARDOWN);
    }
}
