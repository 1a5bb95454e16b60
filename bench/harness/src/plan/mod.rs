//! Which runs to make, in which order, and what they will take.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use logwheel_load::Endpoint;
use logwheel_report::{Labels, Params, Point, printable, units::counted};

use crate::{
    client::ClientFile,
    machine::cpus,
    rig::{Rig, Target},
    scenario::Scenario,
    settings::{Scope, Settings, check_point_count},
    setup::Setup,
    units::{show_count, show_size, show_time},
};

const MOST_RUNS: usize = 10_000;
/// Starting a broker, making topics and payloads, cleaning up and saving.
const OVERHEAD_PER_RUN: Duration = Duration::from_millis(200);
const TOUCHED_BYTES_PER_SEC: f64 = 3e9;
/// What a saturated run is taken to write until one has shown it.
const ASSUMED_BYTES_PER_SEC: f64 = 1e9;
const MIN_IN_SYNC: &str = "min.insync.replicas";

/// What was asked for, lowest layer first.
#[derive(Clone, Default)]
pub struct Request {
    pub scenario: Option<Scenario>,
    pub client: ClientFile,
    pub flags: Settings,
}

pub struct Plan {
    pub name: String,
    /// What the user should know before it starts.
    pub notes: Vec<String>,
    /// How to reach a running broker, but for its address.
    pub(crate) endpoint: Endpoint,
    /// Each holds the contenders on one workload, which run next to each other.
    pub(crate) contests: Vec<Vec<Trial>>,
}

/// One point on one target.
#[derive(Clone, Debug)]
pub struct Trial {
    /// Its place in the rig.
    pub target: usize,
    pub setup: Setup,
}

impl Plan {
    pub fn new(request: Request, rig: &Rig) -> Result<Self> {
        let Request { scenario, client, flags } = request;
        let scenario = match scenario {
            Some(scenario) => scenario,
            None if flags.lengths().all(|(setting, _)| setting.scope == Scope::Method) => {
                Scenario::find("default".as_ref())?
            }
            None => Scenario::single("grid", Settings::default()),
        };
        let mut plan = Self {
            name: scenario.name,
            notes: [scenario.notes, client.notes].concat(),
            endpoint: client.endpoint,
            contests: Vec::new(),
        };
        let has_own = rig.targets.iter().any(Target::is_own);
        ensure!(
            !client.is_secured || rig.targets.iter().any(|target| !target.is_own()),
            "the client file asks for TLS or SASL, which the harness's own broker lacks; add --bootstrap-server"
        );

        let base = Setup { samples: scenario.samples, max_bytes: rig.default_max_bytes(), ..client.base };
        let (mut points, mut workloads) = (0, Vec::new());
        for mut grid in scenario.grids {
            grid.overlay(&client.settings);
            grid.overlay(&flags);
            ensure!(
                has_own || !grid.has("broker-set"),
                "broker-set is for a broker that the harness starts; leave out --bootstrap-server"
            );
            let setups = grid.expand(&base)?;
            points += setups.len();
            check_point_count(points)?;
            for setup in setups {
                for (index, target) in rig.targets.iter().enumerate() {
                    let setup = plan.fit(setup.clone(), target, rig)?;
                    plan.add(Trial { target: index, setup }, &mut workloads);
                }
            }
        }
        plan.note_surprises(&flags);
        let runs = plan.runs().count();
        ensure!(
            runs <= MOST_RUNS,
            "the plan has {} runs, and the limit is {}; lower --repeats or shorten the lists",
            show_count(runs as u64),
            show_count(MOST_RUNS as u64)
        );
        Ok(plan)
    }

    /// Makes a point fit its target, or says why it cannot run there.
    fn fit(&mut self, mut setup: Setup, target: &Target, rig: &Rig) -> Result<Setup> {
        let replicas = setup.replication_factor;
        if target.is_own() {
            ensure!(
                replicas == 1,
                "a replication factor of {replicas} needs {replicas} brokers, and the harness starts one; \
                 give --replication-factor 1, or --bootstrap-server for a cluster"
            );
            let (needed, free) = (expected_bytes(&setup, None), rig.filesystem.free_bytes.unwrap_or(u64::MAX));
            ensure!(
                needed <= free,
                "a run may write {}, and {} has {} free; lower --max-bytes or choose another --data-dir",
                show_size(needed),
                rig.data_dir.display(),
                show_size(free)
            );
        } else {
            setup.broker_config.clear();
            if std::mem::take(&mut setup.cold_reads) {
                self.note(format!(
                    "{} is measured without cold reads: the harness does not own its files",
                    target.name
                ));
            }
        }
        let in_sync = setup.topic_config.get(MIN_IN_SYNC).and_then(|count| count.parse::<u16>().ok());
        if in_sync.is_some_and(|count| count > replicas) {
            setup.topic_config.insert(MIN_IN_SYNC.into(), replicas.to_string());
            self.note(format!("{MIN_IN_SYNC} is lowered to the replication factor, {replicas}"));
        }
        setup.check().context("a point of the plan cannot run")?;
        Ok(setup)
    }

    fn add(&mut self, trial: Trial, workloads: &mut Vec<Params>) {
        let params = trial.setup.params();
        let workload = Params { broker_config: Default::default(), ..params.clone() };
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

    fn note_surprises(&mut self, flags: &Settings) {
        let setups = || self.contests.iter().flatten().map(|trial| &trial.setup);
        let mut notes = Vec::new();
        let mut unused = |names: &[&str], used: fn(&Setup) -> bool, reason: &str| {
            let given = names.iter().filter(|name| flags.has(name) && !setups().any(used));
            notes.extend(given.map(|name| format!("--{name} has no effect {reason}")));
        };
        let of_clients = flags.lengths().filter(|(setting, _)| setting.scope == Scope::Clients);
        let of_clients: Vec<_> = of_clients.map(|(setting, _)| setting.name).chain(["client"]).collect();
        unused(&of_clients, |setup| setup.shape.is_none(), "on replayed requests");
        unused(&["arrivals"], |setup| setup.rate.is_some(), "without a fixed --rate");
        unused(&["key-distribution"], |setup| setup.keys > 0, "without --keys");
        unused(&["consumer-sets"], |setup| setup.consumers > 0, "without --consumers");
        if let Some((setup, time)) = setups().find_map(|setup| Some((setup, time_to_spend_budget(setup)?))) {
            notes.push(format!(
                "at {} records a second, a run ends after about {}, when it has written {}; --max-bytes raises that",
                show_count(setup.rate.unwrap_or(0)),
                show_time(time),
                show_size(setup.max_bytes)
            ));
        }
        self.notes.extend(notes);
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(crate) fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.contests.iter().flatten()
    }

    /// Round after round, so that drift spreads over all points. Contenders take turns at going first.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (&Trial, u32)> {
        let rounds = self.trials().map(|trial| trial.setup.repeats).max().unwrap_or(0);
        (0..rounds).flat_map(|round| {
            let in_turn = move |contest| {
                let mut trials: Vec<_> = <[Trial]>::iter(contest).filter(|trial| round < trial.setup.repeats).collect();
                if round % 2 == 1 {
                    trials.reverse();
                }
                trials
            };
            self.contests.iter().map(Vec::as_slice).flat_map(in_turn).map(move |trial| (trial, round))
        })
    }

    /// The size of the plan, its time and its disk use, in a few lines.
    pub fn summary(&self, rig: &Rig) -> String {
        format!(
            "plan {}: {}, {}, about {}, writing at most {}\n{}",
            printable(&self.name),
            counted(self.trials().count(), "point"),
            counted(self.runs().count(), "run"),
            show_time(self.runs().map(|(trial, _)| trial.expected_time(rig)).sum()),
            show_size(self.runs().map(|(trial, _)| trial.most_bytes()).sum()),
            self.resources(rig)
        )
    }

    pub(crate) fn resources(&self, rig: &Rig) -> String {
        let most_bytes = show_size(self.trials().map(Trial::most_bytes).max().unwrap_or(0));
        let mut lines = vec![format!("  disk: up to {most_bytes} a run, deleted before the next")];
        lines.extend(rig.targets.iter().map(|target| {
            let place = target.cpus.as_ref().map(|cpus| format!(" on CPU {}", cpus::show(cpus)));
            let data = target.is_own().then(|| format!(", data under {}", rig.data_dir.display()));
            printable(&format!("  broker: {}{}{}", target.name, place.unwrap_or_default(), data.unwrap_or_default()))
        }));
        lines.push(format!("  load: on CPU {}", cpus::show(&rig.load_cpus)));
        lines.join("\n")
    }

    /// What all points share, then a line for each with what sets it apart.
    pub fn listing(&self, rig: &Rig) -> String {
        let labels = self.labels(rig);
        let lines = self.trials().map(|trial| format!("\n  {}", labels.label(&trial.point(rig))));
        let lines: String = lines.filter(|line| !line.trim().is_empty()).collect();
        format!("all with {}{lines}", labels.shared_line())
    }

    pub(crate) fn labels(&self, rig: &Rig) -> Labels {
        Labels::of(&self.trials().map(|trial| trial.point(rig)).collect::<Vec<_>>())
    }
}

impl Trial {
    /// Its place in a report, with no runs yet.
    pub fn point(&self, rig: &Rig) -> Point {
        Point { target: rig.targets[self.target].name.clone(), params: self.setup.params(), ..Point::default() }
    }

    fn most_bytes(&self) -> u64 {
        expected_bytes(&self.setup, Some(f64::MAX))
    }

    pub fn expected_time(&self, rig: &Rig) -> Duration {
        let setup = &self.setup;
        let backlog_secs = setup.backlog_bytes as f64 / setup.bytes_per_sec().unwrap_or(ASSUMED_BYTES_PER_SEC);
        let touched_bytes = if rig.targets[self.target].is_local() { expected_bytes(setup, None) } else { 0 };
        time_to_spend_budget(setup).unwrap_or(setup.warmup + setup.duration + Duration::from_secs_f64(backlog_secs))
            + Duration::from_secs_f64(touched_bytes as f64 / TOUCHED_BYTES_PER_SEC)
            + OVERHEAD_PER_RUN
    }
}

/// What a run will write: by its rate, or at saturation by what is known of the broker's.
pub fn expected_bytes(setup: &Setup, saturated_bytes_per_sec: Option<f64>) -> u64 {
    if setup.is_fetch_shape() {
        return setup.max_bytes;
    }
    let bytes_per_sec = setup.bytes_per_sec().or(saturated_bytes_per_sec).unwrap_or(ASSUMED_BYTES_PER_SEC);
    let bytes = (bytes_per_sec * (setup.warmup + setup.duration).as_secs_f64()) as u64;
    bytes.saturating_add(setup.backlog_bytes).min(setup.max_bytes)
}

/// For a fixed rate that will end at its bytes and not at its time.
fn time_to_spend_budget(setup: &Setup) -> Option<Duration> {
    let bytes_per_sec = setup.bytes_per_sec().filter(|_| expected_bytes(setup, None) == setup.max_bytes)?;
    Some(Duration::from_secs_f64(setup.max_bytes as f64 / bytes_per_sec))
}

#[cfg(test)]
mod tests;
