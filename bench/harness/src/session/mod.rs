//! Carrying out runs one at a time, and keeping the report true at every moment.

mod journal;
mod stage;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::AtomicBool,
};

use anyhow::{Context, Result, anyhow, ensure};
use logwheel_report::{Labels, Params, Report, Run, SCHEMA_VERSION};

pub use self::journal::report_path;
use self::{journal::Journal, stage::Stage};
use crate::{
    plan::{Plan, Trial},
    rig::{Broker, Rig, Target},
    run,
};

/// Touching too little memory would slow the end of a run that is faster than the last.
const TOUCH_MARGIN: f64 = 1.3;
/// Allowed for in the first run of a saturated point.
const FASTEST_BYTES_PER_SEC: f64 = 3e9;

/// Follows a session, to tell the user.
pub trait Progress {
    fn note(&self, text: &str);
    fn phase(&self, name: &str);
    fn run_started(&self, label: &str);
    /// `share` is the part of the whole plan that this run was, if there is a plan.
    fn run_finished(&self, label: &str, run: &Run, share: Option<f64>);
}

pub struct Session<'a> {
    stage: Stage<'a>,
    journal: Journal,
    progress: &'a dyn Progress,
    /// Bytes a second that each saturated point wrote when it last ran.
    speeds: Vec<(usize, Params, f64)>,
}

impl<'a> Session<'a> {
    /// Rehearses the plan, then saves a report with no points. `stop` ends the session early.
    pub fn open(
        plan: &Plan,
        rig: &'a Rig,
        path: PathBuf,
        stop: &'a AtomicBool,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let stage = Stage::new(rig, plan.properties.clone(), stop)?;
        let mut environment = rig.environment();
        environment.tcp_congestion =
            rehearse(plan, &stage, progress)?.into_iter().reduce(|all, one| format!("{all},{one}"));
        let report = Report {
            schema: SCHEMA_VERSION,
            name: plan.name.clone(),
            started_at: journal::now(),
            harness_version: env!("CARGO_PKG_VERSION").into(),
            environment,
            targets: rig.targets.iter().map(describe).collect(),
            ..Report::default()
        };
        let journal = Journal { report, path };
        journal.save()?;
        Ok(Self { stage, journal, progress, speeds: Vec::new() })
    }

    pub fn carry_out(&mut self, plan: &Plan) -> Result<()> {
        let rig = self.stage.rig;
        let labels = plan.labels(rig);
        let whole = plan.expected_time(rig);
        plan.runs().into_iter().try_for_each(|(trial, repeat)| {
            self.measure(trial, repeat, &labels, Some(trial.expected_time(rig).div_duration_f64(whole))).map(drop)
        })
    }

    /// Makes one run and saves it. One that lost or failed records is saved too, and is an error.
    pub(crate) fn measure(&mut self, trial: &Trial, repeat: u32, labels: &Labels, share: Option<f64>) -> Result<Run> {
        ensure!(!self.stage.should_stop(), "interrupted");
        let point = trial.point(self.stage.rig);
        let label = Some(labels.label(&point)).filter(|label| !label.is_empty()).unwrap_or(point.target.clone());
        self.progress.run_started(&label);

        let touch_bytes = trial.bytes_to_touch(self.stage.rig, self.speed(trial.target, &point.params));
        let (evidence, cleaned_up) = self.stage.perform(trial, repeat, touch_bytes).with_context(|| label.clone())?;
        let (run, outcome) = (evidence.to_run(repeat), &evidence.outcome);
        if trial.setup.rate.is_none() {
            let bytes_per_sec =
                outcome.tally.wire_bytes.max(outcome.tally.payload_bytes) as f64 / outcome.measured.as_secs_f64();
            self.speeds.push((trial.target, point.params.clone(), bytes_per_sec * TOUCH_MARGIN));
        }
        self.journal.record(point, run.clone())?;
        self.progress.run_finished(&label, &run, share);
        run::failure(outcome).map_or(cleaned_up, |failure| Err(anyhow!("{label}: {failure}")))?;
        Ok(run)
    }

    fn speed(&self, target: usize, params: &Params) -> f64 {
        let latest = self.speeds.iter().rev().find(|known| known.0 == target && known.1 == *params);
        latest.map_or(FASTEST_BYTES_PER_SEC, |known| known.2)
    }

    pub(crate) fn rig(&self) -> &'a Rig {
        self.stage.rig
    }

    pub(crate) fn progress(&self) -> &'a dyn Progress {
        self.progress
    }

    /// Marks the report complete, or says in it why not.
    pub fn close<T>(mut self, ending: &Result<T>) -> Result<Report> {
        self.journal.report.complete = ending.is_ok();
        // The lines below the first quote the broker, which may quote its config.
        let first_line = |error| format!("{error:#}").lines().next().unwrap_or_default().to_owned();
        self.journal.report.stopped_because = ending.as_ref().err().map(first_line);
        self.journal.save()?;
        Ok(self.journal.report)
    }
}

/// Tries each kind of topic on each broker, so that a typo shows before the plan has cost time or replaced a report.
/// Returns the congestion controls that were in use.
fn rehearse(plan: &Plan, stage: &Stage, progress: &dyn Progress) -> Result<BTreeSet<String>> {
    let (mut tried, mut controls, mut remarks) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for Trial { target, setup } in plan.trials() {
        if tried.insert((target, &setup.broker_config, &setup.topic_config, setup.replication_factor)) {
            let target = &stage.rig.targets[*target];
            let contact = stage.rehearse(target, setup).with_context(|| target.name.clone())?;
            controls.extend(contact.congestion);
            // A key that the broker only warns of would make a sweep of nothing.
            let keys = || setup.broker_config.keys().chain(setup.topic_config.keys());
            let log = contact.own.map(|own| own.logs()).unwrap_or_default();
            let warnings = log.lines().filter_map(|line| Some(line.split_once(" WARN ")?.1));
            let about_config = warnings.filter(|warning| keys().any(|key| warning.contains(key)));
            remarks.extend(about_config.map(|warning| format!("{} says: {warning}", target.name)));
        }
    }
    remarks.iter().for_each(|remark| progress.note(remark));
    Ok(controls)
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
