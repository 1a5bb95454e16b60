//! Which runs to make, in which order, and what they will take.

mod describe;
mod fit;
mod trial;

use std::{rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use logwheel_client::ClientProperties;
use logwheel_report::{Durability, Params};

pub use self::trial::Trial;
use crate::{
    client_file::ClientFile,
    scenario::Scenario,
    settings::{Scope, Settings, check_point_count},
    setup::Setup,
    test_bed::{Target, TestBed},
    units::show_count,
};

const MAX_RUNS: usize = 10_000;

/// What the user asked for. Each field overrides the ones before it.
#[derive(Clone, Default)]
pub struct PlanRequest {
    pub scenario: Option<Scenario>,
    pub client: ClientFile,
    pub flags: Settings,
}

pub struct Plan {
    pub name: String,
    /// What the user should know before the plan starts.
    pub notes: Vec<String>,
    /// Why the plan cannot run within the default `--max-bytes`. It can still be shown.
    pub refusal: Option<String>,
    /// The client's properties, which say how to reach a running broker, among other things.
    pub(crate) properties: Rc<ClientProperties>,
    /// Each inner list holds the contenders on one workload, which run next to each other.
    pub(crate) contests: Vec<Vec<Trial>>,
}

impl Plan {
    pub fn new(request: PlanRequest, test_bed: &TestBed) -> Result<Self> {
        let PlanRequest { scenario, client, flags } = request;
        let scenario = match scenario {
            Some(scenario) => scenario,
            None if flags.lengths().all(|(setting, _)| setting.scope == Scope::Method) => {
                Scenario::find("default".as_ref())?
            }
            None => Scenario::single("grid", Settings::default()),
        };
        let mut plan = Self {
            name: scenario.name,
            notes: [scenario.notes, client.notes.clone()].concat(),
            refusal: None,
            properties: client.properties.clone(),
            contests: Vec::new(),
        };
        let has_own = test_bed.targets.iter().any(Target::is_own);
        if client.properties.bootstrap_servers.is_some() && test_bed.targets.iter().all(Target::is_own) {
            plan.note(
                "the client file's bootstrap.servers is not used; --bootstrap-server measures a running broker".into(),
            );
        }

        let load_hosts = test_bed.load_hosts.hosts.len();
        let mut base = Setup { max_bytes: test_bed.default_max_bytes(), load_hosts, ..client.base() };
        base.use_samples(scenario.samples);
        let mut points = 0;
        let mut workloads = Vec::new();
        for mut grid in scenario.grids {
            for name in client.override_in(&mut grid).into_iter().filter(|name| !flags.has(name)) {
                plan.note(format!(
                    "the client file ends the scenario's sweep of {name}; a list in --{name} brings one back"
                ));
            }
            grid.overlay(&flags);
            for name in ["broker-set", "security"] {
                ensure!(
                    has_own || !grid.has(name),
                    "{name} is for a broker that the harness starts; leave out --bootstrap-server"
                );
            }
            let setups = grid.expand(&base)?;
            points += setups.len();
            check_point_count(points)?;
            for setup in setups {
                for target in 0..test_bed.targets.len() {
                    let trial = plan.fit_to_target(Trial { target, setup: setup.clone() }, test_bed)?;
                    match trial.setup.check_budget() {
                        Err(error) if !grid.has("max-bytes") => drop(plan.refusal.get_or_insert(error.to_string())),
                        checked => checked.context("a point of the plan cannot run")?,
                    }
                    plan.add(trial, &mut workloads);
                }
            }
        }
        plan.notes.extend(plan.notes_on_flags(&flags));
        let runs: usize = plan.trials().map(|trial| trial.setup.repeats as usize).sum();
        ensure!(
            runs <= MAX_RUNS,
            "the plan has {} runs, and the limit is {}; lower --repeats or shorten the lists",
            show_count(runs as u64),
            show_count(MAX_RUNS as u64)
        );
        Ok(plan)
    }

    fn add(&mut self, trial: Trial, workloads: &mut Vec<Params>) {
        let params = trial.setup.params();
        let workload = Params { broker_config: Default::default(), durability: Durability::Default, ..params.clone() };
        let index = workloads.iter().position(|known| *known == workload).unwrap_or_else(|| {
            workloads.push(workload);
            self.contests.push(Vec::new());
            workloads.len() - 1
        });
        let contest = &mut self.contests[index];
        if !contest.iter().any(|known| known.target == trial.target && known.setup.params() == params) {
            contest.push(trial);
        }
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(crate) fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.contests.iter().flatten()
    }

    /// Returns the runs in order, with one repeat of every point in each round, so that drift spreads over all points.
    /// Contenders take turns at going first. The saturated points have all their rounds first, since the machine is
    /// still busy with such a run's data for a while, and that would show in the others' latency.
    pub(crate) fn runs(&self) -> Vec<(&Trial, u32)> {
        let mut runs = Vec::new();
        for round in 0..self.trials().map(|trial| trial.setup.repeats).max().unwrap_or(0) {
            for contest in &self.contests {
                let first = runs.len();
                runs.extend(contest.iter().filter(|trial| round < trial.setup.repeats).map(|trial| (trial, round)));
                if round % 2 == 1 {
                    runs[first..].reverse();
                }
            }
        }
        runs.sort_by_key(|(trial, _)| !trial.is_saturated());
        runs
    }

    pub(crate) fn expected_time(&self, test_bed: &TestBed) -> Duration {
        self.trials()
            .map(|trial| trial.expected_time(test_bed) * trial.setup.repeats)
            .fold(Duration::ZERO, Duration::saturating_add)
    }
}

#[cfg(test)]
mod tests;
