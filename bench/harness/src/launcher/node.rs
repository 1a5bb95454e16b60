//! One node: its scratch directory, with its data and its log, and the process that runs in it.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::{fs::OpenOptionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use logwheel_report::printable;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus, kill_process_group, waitid};
use tempfile::TempDir;

use super::security::ClusterSecurity;
use crate::{machine::cpus, watchdog};

/// The kernel frees a dead process's rings, and the memory locked for them, a moment later.
const RING_TEARDOWN: Duration = Duration::from_millis(50);
const LOG_LINES_SHOWN: usize = 12;
const READY_LINE: &str = "listening on ";

/// How a node's process is started.
pub struct NodeOptions<'a> {
    /// The CPU of each executor.
    pub cores: &'a [usize],
    /// Whether the process's other threads are confined to those CPUs too.
    pub is_confined: bool,
    /// Configs of the form `KEY=VALUE`. A later one overrides an earlier one.
    pub overrides: &'a [String],
}

/// A node can be started again after it has exited, with the same data. Dropping it kills its process and removes
/// its directory.
pub struct Node {
    running: Option<Running>,
    scratch: TempDir,
}

struct Running {
    child: Child,
    watchdog: Option<Child>,
    /// The size of the log when this process started.
    log_start: usize,
}

impl Node {
    pub(super) fn new(parent: &Path) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("logwheel-bench-").tempdir_in(parent);
        let scratch = scratch.with_context(|| {
            format!("cannot make a scratch directory under {}; choose another with --data-dir", parent.display())
        })?;
        Ok(Self { running: None, scratch })
    }

    /// Starts the process, and does not wait for it to listen. A port of 0 takes a free one.
    pub(super) fn spawn(
        &mut self,
        binary: &Path,
        port: u16,
        security: Option<&ClusterSecurity>,
        options: &NodeOptions<'_>,
    ) -> Result<()> {
        ensure!(self.running.is_none(), "the node's last process has not been reaped");
        let log = File::options().create(true).append(true).open(self.log_path())?;
        let log_start = log.metadata()?.len() as usize;
        let mut command = Command::new(binary);
        command.args(["serve", "--cores", &cpus::show(options.cores)]);
        match security {
            None => command.args(["--override", &format!("listeners=PLAINTEXT://127.0.0.1:{port}")]),
            Some(ClusterSecurity { listener, server_properties, .. }) => command
                .arg(self.write_properties(server_properties)?)
                .args(["--override", &format!("listeners={listener}://127.0.0.1:{port}")]),
        };
        command.arg("--data-dir").arg(self.data_dir());
        command.args(options.overrides.iter().flat_map(|config| ["--override", config]));
        // In a process group of its own the broker misses the terminal's Ctrl-C, which would look like a crash to the
        // load.
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);

        // A child inherits the CPUs of the thread that starts it, and so do the child's threads that are not pinned.
        let spawn = || {
            if options.is_confined {
                cpus::confine_to(options.cores)?;
            }
            anyhow::Ok(command.spawn()?)
        };
        let child = thread::scope(|scope| scope.spawn(spawn).join().expect("spawning does not panic"));
        let child = child.with_context(|| format!("cannot start {}", binary.display()))?;

        let watchdog = watchdog::spawn(&child, self.scratch.path());
        self.running = Some(Running { child, watchdog, log_start });
        Ok(())
    }

    /// Writes a file that only this user can read, since any user can read a command line.
    fn write_properties(&self, text: &str) -> Result<PathBuf> {
        let path = self.scratch.path().join("server.properties");
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
        let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Returns the address that the current process has announced, or `None` until it listens.
    pub(super) fn announced_address(&self) -> Option<String> {
        let log = fs::read(self.log_path()).ok()?;
        let log = String::from_utf8_lossy(log.get(self.running.as_ref()?.log_start..)?);
        log.split_inclusive('\n').find_map(|line| Some(line.strip_prefix(READY_LINE)?.strip_suffix('\n')?.to_owned()))
    }

    /// Returns the id of the process, from its start until it is reaped.
    pub fn pid(&self) -> Option<Pid> {
        self.running.as_ref().map(|running| Pid::from_child(&running.child))
    }

    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(kill_process_group(self.pid().ok_or(rustix::io::Errno::SRCH)?, signal)?)
    }

    /// Reaps the process if it has exited, so that the node can be started again.
    pub fn try_reap(&mut self) -> Option<ExitStatus> {
        self.status()?;
        self.running.take()?.reap().ok()
    }

    /// Describes how the process ended and what it logged last, if it has ended.
    pub(super) fn describe_exit(&self) -> Option<String> {
        let status = self.status()?;
        let how = match status.terminating_signal() {
            Some(signal) => format!("was killed by signal {signal}"),
            None => format!("exited with status {}", status.exit_status()?),
        };
        Some(how + &self.log_tail())
    }

    pub(super) fn has_exited_cleanly(&self) -> bool {
        self.status().is_some_and(|status| status.exit_status() == Some(0))
    }

    fn status(&self) -> Option<WaitIdStatus> {
        // The process is left unreaped, so that its CPU clock stays readable, and no other process can take its id
        // before its group is killed.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(self.pid()?), options).ok()?
    }

    pub fn data_dir(&self) -> PathBuf {
        self.scratch.path().join("data")
    }

    fn log_path(&self) -> PathBuf {
        self.scratch.path().join("log")
    }

    /// Returns the standard output and standard error of all of the node's processes so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    /// Returns the last lines of the log, quoted for an error message.
    pub(super) fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().filter(|line| !line.starts_with(READY_LINE)).collect();
        let last = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
        last.iter().map(|line| format!("\n  | {}", printable(line))).collect()
    }
}

impl Running {
    /// Waits for the broker to exit. The watchdog is killed first, since the broker's id is free for reuse afterwards.
    fn reap(mut self) -> io::Result<ExitStatus> {
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
        self.child.wait()
    }
}

impl Drop for Node {
    /// Kills the process, since a clean stop would only write out data that is about to be removed.
    fn drop(&mut self) {
        let _ = self.signal(Signal::KILL);
        if let Some(running) = self.running.take() {
            let _ = running.reap();
            thread::sleep(RING_TEARDOWN);
        }
    }
}
