//! Makes the runs of a plan one at a time, and saves the report after each.

mod preflight;
mod report_file;
mod runner;

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::AtomicBool,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use logwheel_report::{Labels, Params, Point, Report, Run, SCHEMA_VERSION, Second};

pub use self::report_file::{now, report_path};
use self::{preflight::Preflight, report_file::ReportFile, runner::Runner};
use crate::{
    durability,
    machine::balloon::{self, TouchedMemory},
    plan::{Plan, Trial},
    run,
    test_bed::{Broker, Target, TestBed},
};

/// The page cache is warmed with a margin, since too little would slow the end of a run that is faster than the last.
const TOUCH_MARGIN: f64 = 1.3;
/// The speed that is assumed for the first run of a saturated point.
const FASTEST_BYTES_PER_SEC: f64 = 3e9;

/// Receives a session's progress, to show it to the user.
pub trait ProgressListener: Sync {
    fn note(&self, text: &str);
    fn phase(&self, name: &str);
    fn waiting(&self, reason: &str);
    fn run_started(&self, label: &str);
    /// Called after each second of a run whose measured period is to last `duration`.
    fn second_ended(&self, label: &str, second: &Second, duration: Duration);
    /// `share` is the part of the whole plan that this run was, if there is a plan.
    fn run_finished(&self, label: &str, run: &Run, share: Option<f64>);
}

pub struct Session<'a> {
    runner: Runner<'a>,
    preflight: Preflight,
    report_file: ReportFile,
    progress: &'a dyn ProgressListener,
    /// The bytes a second that each saturated point wrote when it last ran.
    speeds: Vec<(usize, Params, f64)>,
    touched_memory: TouchedMemory,
}

impl<'a> Session<'a> {
    /// Runs the preflight checks, then saves a report with no points. Setting `stop` ends the session early.
    pub fn open(
        plan: &Plan,
        test_bed: &'a TestBed,
        path: PathBuf,
        stop: &'a AtomicBool,
        progress: &'a dyn ProgressListener,
    ) -> Result<Self> {
        let runner = Runner::new(test_bed, plan.properties.clone(), stop)?;
        let preflight = Preflight::run(plan, &runner)?;
        preflight.notes.iter().for_each(|note| progress.note(note));
        let mut environment = test_bed.environment();
        environment.tcp_congestion =
            preflight.congestion_controls.iter().cloned().reduce(|all, one| format!("{all},{one}"));
        let report = Report {
            schema: SCHEMA_VERSION,
            name: plan.name.clone(),
            started_at: now(),
            harness_version: env!("CARGO_PKG_VERSION").into(),
            environment,
            targets: test_bed.targets.iter().map(describe).collect(),
            ..Report::default()
        };
        let report_file = ReportFile { report, path };
        report_file.save()?;
        Ok(Self {
            runner,
            preflight,
            report_file,
            progress,
            speeds: Vec::new(),
            touched_memory: TouchedMemory::default(),
        })
    }

    pub fn run_plan(&mut self, plan: &Plan) -> Result<()> {
        let test_bed = self.runner.test_bed;
        let labels = plan.labels(test_bed);
        let whole = plan.expected_time(test_bed);
        plan.runs().into_iter().try_for_each(|(trial, repeat)| {
            self.measure(trial, repeat, &labels, Some(trial.expected_time(test_bed).div_duration_f64(whole))).map(drop)
        })
    }

    /// Makes one run and saves it. A run that lost or failed records is saved too, and returns an error.
    pub(crate) fn measure(&mut self, trial: &Trial, repeat: u32, labels: &Labels, share: Option<f64>) -> Result<Run> {
        let point = self.point(trial);
        let label = Some(labels.label(&point)).filter(|label| !label.is_empty()).unwrap_or(point.target.clone());
        let trial = &self.preflight.resolved(trial);
        let touch_bytes = trial.bytes_to_touch(self.runner.test_bed, self.speed(trial.target, &point.params));
        self.await_freed_memory(trial, touch_bytes);
        ensure!(!self.runner.should_stop(), "interrupted");
        self.progress.run_started(&label);

        let progress = self.progress;
        let duration = trial.setup.duration;
        let show_second = |interval: &_| progress.second_ended(&label, &run::second(interval), duration);
        let (finished, cleaned_up) = self
            .runner
            .run_trial(trial, &point.durability_config, repeat, touch_bytes, &show_second)
            .with_context(|| label.clone())?;
        let run = finished.to_run(repeat);
        let outcome = &finished.outcome;
        if trial.is_saturated() {
            let bytes_per_sec =
                outcome.counts.wire_bytes.max(outcome.counts.payload_bytes) as f64 / outcome.measured.as_secs_f64();
            self.speeds.push((trial.target, point.params.clone(), bytes_per_sec * TOUCH_MARGIN));
        }
        self.report_file.record(point, run.clone())?;
        self.progress.run_finished(&label, &run, share);
        if let Some(failure) = run::failure(outcome) {
            bail!("{label}: {failure}");
        }
        cleaned_up?;
        Ok(run)
    }

    /// Keeps the stalls that follow a much larger run out of a run that measures latency.
    fn await_freed_memory(&mut self, trial: &Trial, touch_bytes: u64) {
        if self.touched_memory.must_wait_before(touch_bytes, trial.is_saturated()) && balloon::is_present() {
            self.progress.waiting("waiting for the host to take back the earlier runs' memory");
            if balloon::await_quiet(|| self.runner.should_stop()).is_err() {
                self.progress.note("the host is still taking back memory, which may raise the next runs' latency");
            }
        }
    }

    /// Returns the trial as a point with no runs, and with what its acknowledgements wait for on its target.
    pub(crate) fn point(&self, trial: &Trial) -> Point {
        let topic = self.preflight.topic(trial);
        Point {
            ack_waited_for: durability::ack_wait(&topic.effective_config, trial.setup.producer.acks),
            durability_config: topic.added_config.clone(),
            ..self.preflight.resolved(trial).point(self.runner.test_bed)
        }
    }

    fn speed(&self, target: usize, params: &Params) -> f64 {
        let latest = self.speeds.iter().rev().find(|known| known.0 == target && known.1 == *params);
        latest.map_or(FASTEST_BYTES_PER_SEC, |known| known.2)
    }

    pub(crate) fn test_bed(&self) -> &'a TestBed {
        self.runner.test_bed
    }

    pub(crate) fn progress(&self) -> &'a dyn ProgressListener {
        self.progress
    }

    /// Marks the report as complete, or records in it why the session stopped.
    pub fn close<T>(mut self, result: &Result<T>) -> Result<Report> {
        self.report_file.report.complete = result.is_ok();
        // Only the error's first line is kept, since the others quote the broker's log, which may quote its config.
        let first_line = |error| format!("{error:#}").lines().next().unwrap_or_default().to_owned();
        self.report_file.report.stopped_because = result.as_ref().err().map(first_line);
        self.report_file.save()?;
        Ok(self.report_file.report)
    }
}

fn describe(target: &Target) -> logwheel_report::Target {
    let described =
        logwheel_report::Target { name: target.name.clone(), cores: target.cpus.clone(), ..Default::default() };
    match &target.broker {
        Broker::Running { bootstrap, .. } => {
            logwheel_report::Target { bootstrap_server: Some(bootstrap.clone()), ..described }
        }
        Broker::Own { binary, nodes } => logwheel_report::Target {
            binary: binary.file_name().map(|name| name.to_string_lossy().into_owned()),
            version: version(binary),
            brokers: *nodes,
            ..described
        },
    }
}

fn version(binary: &Path) -> Option<String> {
    let output = Command::new(binary).arg("--version").stdin(Stdio::null()).output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.lines().next()?.to_owned())
}
