//! `bench tune`: the search, run against a broker, and its result in words.

mod advice;
mod cost;
mod live_probe;
mod reasons;
mod search;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use logwheel_report::units::counted;

pub use self::advice::TuneResult;
use self::{live_probe::LiveProbe, search::Search};
use crate::{
    plan::{Plan, PlanRequest, Trial},
    scenario::Scenario,
    session::Session,
    settings::Settings,
    test_bed::TestBed,
    units::show_time,
};

/// The settings that a search may choose among; the rest describe the user's workload.
const SEARCHED: [&str; 5] = ["batch-size", "linger-ms", "partitions", "consumers", "compression"];
const MAX_CANDIDATES: usize = 200;
const LINGERS_MS: [u64; 8] = [1, 2, 5, 10, 20, 50, 100, 200];
/// How many lingers are tried beside zero. They are the longest that fit under the limit.
const LINGERS_TRIED: usize = 3;
/// Slow consumers are tried in these multiples of the number that would be busy all the time.
const CONSUMER_MULTIPLES: [f64; 4] = [1.25, 1.75, 2.5, 4.0];

pub struct Tuning {
    pub plan: Plan,
    limit: Duration,
    /// The settings to choose among, with the simplest first.
    candidates: Vec<Trial>,
}

impl Tuning {
    pub fn new(request: PlanRequest, test_bed: &TestBed, limit: Duration) -> Result<Self> {
        ensure!(!limit.is_zero(), "--p99 must be above zero");
        ensure!(test_bed.targets.len() == 1, "tune measures one broker; `bench run` compares several");
        for (setting, values) in request.flags.lengths() {
            let name = setting.name;
            ensure!(
                !["replay", "backlog", "cold-reads", "cold-reader", "failover", "member-change", "steps"]
                    .contains(&name),
                "--{name} is for `bench run`, not for tune"
            );
            if values > 1 && !SEARCHED.contains(&name) {
                bail!("tune takes one value for --{name}; it chooses only among --{}", SEARCHED.join(", --"));
            }
        }
        let plan_with = |searched: Settings| {
            // The searched lists count as flags, so they override the client file, whose values are the ones to be
            // improved on.
            let mut flags = searched;
            flags.overlay(&request.flags);
            let defaults =
                Settings::of(&["arrivals poisson", "duration 2s", "warmup 500ms", "replication-factor default"])?;
            Plan::new(
                PlanRequest { scenario: Some(Scenario::single("tune", defaults)), flags, ..request.clone() },
                test_bed,
            )
        };
        let mut searched = searched_lists(limit)?;
        if request.flags.has("process-time") || request.flags.has("group-protocol") {
            searched.add("consumers", "per-partition")?;
        }
        let mut plan = plan_with(searched.clone())?;
        let first = &plan.trials().next().expect("a grid has a point").setup;
        ensure!(first.ramp.is_none(), "tune takes a steady --rate; `bench run` takes a ramp");
        if let Some(rate) = first.rate
            && !first.process_time.is_zero()
            && !request.flags.has("partitions")
        {
            let busy_consumers = rate as f64 * first.process_time.as_secs_f64() / f64::from(first.topics);
            for multiple in CONSUMER_MULTIPLES {
                searched.add("partitions", &(busy_consumers * multiple).ceil().to_string())?;
            }
            // Batching matters little beside slow consumers, so the time goes to the partitions.
            searched.overlay(&Settings::of(&["batch-size 16k,64k"])?);
            plan = plan_with(searched)?;
        }
        // The search sets the rates itself, so the note that arrivals need a fixed rate does not apply.
        plan.notes.retain(|note| !note.starts_with("--arrivals"));

        let mut candidates: Vec<_> = plan.trials().cloned().collect();
        candidates.sort_by_key(|Trial { setup, .. }| {
            (setup.partitions, setup.consumers, setup.producer.batch_size, setup.producer.linger)
        });
        ensure!(
            candidates.len() <= MAX_CANDIDATES,
            "tune chooses among at most {MAX_CANDIDATES} settings; shorten the lists"
        );
        ensure!(candidates[0].setup.repeats >= 2, "tune needs --repeats 2 or more to judge the noise");
        let first = &candidates[0].setup;
        if first.keys == 0
            && first.process_time.is_zero()
            && candidates.iter().any(|trial| trial.setup.partitions != first.partitions)
        {
            let note = "without --keys a producer fills one partition at a time, so the partition count changes little";
            plan.notes.push(note.into());
        }
        Ok(Self { plan, limit, candidates })
    }

    /// Returns the size of the search, and what it will take if the first finalists are confirmed.
    pub fn summary(&self, test_bed: &TestBed) -> String {
        let first = &self.candidates[0];
        let screening_runs = self.candidates.len() * if first.setup.rate.is_some() { 1 } else { 3 };
        let runs = screening_runs + first.setup.repeats as usize * (self.candidates.len().min(search::FINALISTS) + 1);
        format!(
            "tune: {}, about {} in {}\n{}",
            counted(self.candidates.len(), "setting"),
            counted(runs, "run"),
            show_time(first.expected_time(test_bed) * runs as u32),
            self.plan.resources(test_bed)
        )
    }

    pub fn search(&self, session: &mut Session) -> Result<TuneResult> {
        let first = &self.candidates[0].setup;
        let mut labels = self.plan.labels(session.test_bed());
        if first.rate.is_none() {
            labels.varying.push("rate".into());
        }
        let sizes: Vec<_> =
            self.candidates.iter().map(|trial| (trial.setup.partitions, trial.setup.consumers)).collect();
        let mut probe = LiveProbe { session, candidates: &self.candidates, labels, tried: Vec::new() };
        let mut search = Search {
            probe: &mut probe,
            sizes: &sizes,
            limit_us: self.limit.as_micros() as f64,
            repeats: first.repeats as usize,
            random: fastrand::Rng::with_seed(first.seed),
        };
        let winner = match first.rate {
            Some(rate) => search.cheapest_at(rate)?,
            None => search.highest_rate()?,
        };
        let Some(winner) = winner else {
            return Ok(TuneResult::NothingMeets(advice::shortfall(self.limit, &probe.tried, &probe.labels)));
        };
        let chosen = probe.trial(winner.choice.candidate, Some(winner.choice.rate));
        let searched = probe.tried.len();
        probe.try_neighbours(&chosen)?;
        let index = probe.index_of(&chosen);
        Ok(TuneResult::Advice(advice::properties(
            self.limit,
            first,
            winner,
            &probe.tried[index],
            &probe.tried,
            searched,
        )))
    }
}

fn searched_lists(limit: Duration) -> Result<Settings> {
    let mut settings = Settings::of(&["batch-size 16k,64k,256k", "linger-ms 0"])?;
    let is_possible = |millis: &&u64| Duration::from_millis(**millis) < limit.mul_f64(search::LIMIT_SHARE);
    for millis in LINGERS_MS.iter().rev().filter(is_possible).take(LINGERS_TRIED) {
        settings.add("linger-ms", &millis.to_string())?;
    }
    Ok(settings)
}
