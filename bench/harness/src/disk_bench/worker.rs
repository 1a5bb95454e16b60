//! The child process that makes one run. Each run needs its own, since it leaves its ring and its files open.

use std::{
    fs, io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use logwheel_disk::Job;
use logwheel_report::DiskFigures;

use crate::{
    machine::{cpu_time, cpus},
    watchdog,
};

/// The arguments that make `logwheel` do one run.
const WORKER_COMMAND: [&str; 2] = ["bench", "disk-worker"];
const STOP_POLL: Duration = Duration::from_millis(10);

pub(super) fn run_worker(job: &Job, should_stop: &dyn Fn() -> bool) -> Result<DiskFigures> {
    // The result goes to a file, since a pipe could fill up while the process is waited for.
    let result_path = job.directory.join("result");
    let result_file = fs::File::create(&result_path)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(WORKER_COMMAND).arg(serde_json::to_string(job)?).stdin(Stdio::null()).process_group(0);
    let mut worker = command.stderr(result_file.try_clone()?).stdout(result_file).spawn()?;
    let watchdog = watchdog::spawn(&worker, &job.directory);

    while worker.try_wait()?.is_none() && !should_stop() {
        thread::sleep(STOP_POLL);
    }
    for mut process in watchdog.into_iter().chain([worker]) {
        process.kill()?;
        process.wait()?;
    }
    ensure!(!should_stop(), "interrupted");
    let output = fs::read_to_string(result_path)?;
    match output.lines().find_map(|line| serde_json::from_str(line).ok()) {
        Some(figures) => Ok(figures),
        None => bail!("the run failed: {}", output.trim().trim_start_matches("error: ")),
    }
}

/// Steal time counts as busy, so that it is not mistaken for waiting for the disk.
fn read_busy_time(cpu: usize) -> Duration {
    cpu_time::times(&[cpu]).busy + cpu_time::stolen_time(&[cpu]).unwrap_or_default()
}

/// Does the run that `job` describes in JSON, and prints its figures.
pub fn serve_as_worker(job: &str) -> Result<()> {
    let job: Job = serde_json::from_str(job)?;
    // This keeps io_uring's workers on the one core too.
    cpus::confine_to(&[job.cpu])?;
    serde_json::to_writer(io::stdout(), &logwheel_disk::measure(&job, read_busy_time)?)?;
    println!();
    Ok(())
}
