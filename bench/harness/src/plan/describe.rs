//! Describes a plan in words.

use std::time::Duration;

use logwheel_client::Acks;
use logwheel_protocol::Codec;
use logwheel_report::{Labels, printable, units::counted};

use super::{Plan, trial::Trial};
use crate::{
    machine::cpus,
    settings::{Scope, Settings},
    setup::{GROUP_KEYS, Setup, TRANSACTION_TIMEOUT_KEY},
    test_bed::TestBed,
    units::{show_count, show_size, show_time},
};

const WITHOUT_TRANSACTIONS: &str = "without --transaction-size or --transaction-interval";

impl Plan {
    /// Returns the size of the plan, its time and its disk use, in a few lines.
    pub fn summary(&self, test_bed: &TestBed) -> String {
        format!(
            "plan {}: {}, {}, about {}, writing at most {}\n{}",
            printable(&self.name),
            counted(self.trials().count(), "point"),
            counted(self.runs().len(), "run"),
            show_time(self.expected_time(test_bed)),
            show_size(self.runs().iter().map(|(trial, _)| trial.max_written_bytes()).sum()),
            self.resources(test_bed)
        )
    }

    pub(crate) fn resources(&self, test_bed: &TestBed) -> String {
        let max_written_bytes =
            show_size(self.trials().map(|trial| trial.held_bytes(trial.max_written_bytes())).max().unwrap_or(0));
        let journal = match test_bed.targets.iter().map(|target| test_bed.max_journal_bytes(target)).max() {
            Some(bytes @ 1..) => format!(" and {} of journal", show_size(bytes)),
            _ => String::new(),
        };
        let mut lines = vec![format!("  disk: up to {max_written_bytes} a run{journal}, deleted before the next")];
        lines.extend(test_bed.targets.iter().map(|target| {
            let place = target.cpus.as_ref().map(|cpus| format!(" on CPU {}", cpus::show(cpus)));
            let data = target.is_own().then(|| format!(", data under {}", test_bed.data_dir.display()));
            let nodes = if target.own_nodes() > 1 { format!(", {} nodes", target.own_nodes()) } else { String::new() };
            printable(&format!(
                "  broker: {}{nodes}{}{}",
                target.name,
                place.unwrap_or_default(),
                data.unwrap_or_default()
            ))
        }));
        match &test_bed.load_hosts.hosts[..] {
            [] => lines.push(format!("  load: on CPU {}", cpus::show(&test_bed.load_cpus))),
            hosts => lines.extend(hosts.iter().map(|host| printable(&format!("  load: through {}", host.name)))),
        }
        lines.join("\n")
    }

    /// Returns the settings that all points share, then a line for each point with those that set it apart.
    pub fn listing(&self, test_bed: &TestBed) -> String {
        let labels = self.labels(test_bed);
        let lines = self.trials().map(|trial| format!("\n  {}", labels.label(&trial.point(test_bed))));
        let lines: String = lines.filter(|line| !line.trim().is_empty()).collect();
        format!("all with {}{lines}", labels.shared_line())
    }

    pub(crate) fn labels(&self, test_bed: &TestBed) -> Labels {
        Labels::of(&self.trials().map(|trial| trial.point(test_bed)).collect::<Vec<_>>())
    }

    /// Returns a note for each way in which the plan will not do what the flags suggest.
    pub(super) fn notes_on_flags(&self, flags: &Settings) -> Vec<String> {
        let setups = || self.trials().map(|trial| &trial.setup);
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
        unused(&["burst"], |setup| setup.rate.is_some(), "without a fixed --rate");
        unused(&["steps"], |setup| setup.ramp.is_some(), "without a ramp, such as --rate 10k..100k");
        unused(&["keys", "key-distribution"], |setup| setup.key_field.is_none(), "with --key-field");
        unused(
            &["consumer-sets", "group-protocol", "process-time", "isolation-level"],
            |setup| setup.consumers > 0,
            "without --consumers",
        );
        unused(&["member-change"], |setup| setup.group_protocol.is_some(), "without --consumers and --group-protocol");
        unused(
            &["durability"],
            |setup| setup.producer.acks == Acks::All,
            "of its own without --acks all; the report says what was waited for",
        );
        unused(&["abort-share", "transaction-protocol"], Setup::has_transactions, WITHOUT_TRANSACTIONS);
        unused(&["warmup"], |setup| setup.backlog_bytes == 0, "with a backlog, which is the warm-up");
        let of_groups: Vec<_> = GROUP_KEYS.into_iter().filter(|key| self.properties.explicit(key).is_some()).collect();
        if !of_groups.is_empty() && setups().all(|setup| setup.group_protocol.is_none()) {
            notes.push(format!(
                "these client properties have no effect without --group-protocol: {}",
                of_groups.join(", ")
            ));
        }
        if self.properties.explicit(TRANSACTION_TIMEOUT_KEY).is_some() && !setups().any(Setup::has_transactions) {
            notes.push(format!("the client property {TRANSACTION_TIMEOUT_KEY} has no effect {WITHOUT_TRANSACTIONS}"));
        }
        notes.extend(setups().find_map(small_sample));
        notes.extend(setups().find_map(idle_hosts));
        if self.refusal.is_none() {
            notes.extend(self.trials().find_map(early_end));
        }
        notes
    }
}

fn small_sample(setup: &Setup) -> Option<String> {
    let samples = setup.samples.as_ref()?;
    let is_smaller_than_a_batch = samples.distinct * samples.mean_size < setup.producer.batch_size;
    let held = format!(
        "the payload file holds {} of about {}",
        counted(samples.distinct, "distinct record"),
        show_size(samples.mean_size as u64)
    );
    if setup.producer.compression != Codec::None && (is_smaller_than_a_batch || samples.distinct == 1) {
        Some(format!("{held}, so values may repeat in a batch and compress too well"))
    } else {
        // An object that wraps many events would be taken for one.
        (samples.distinct == 1 && samples.records[0].starts_with(b"{")).then_some(held)
    }
}

fn idle_hosts(setup: &Setup) -> Option<String> {
    let producers = setup.topics as usize * setup.producers as usize;
    (producers < setup.load_hosts).then(|| {
        format!(
            "with {}, not all {} load hosts produce; --producers raises that",
            counted(producers, "producer"),
            setup.load_hosts
        )
    })
}

fn early_end(trial: &Trial) -> Option<String> {
    let setup = &trial.setup;
    let time = trial.time_to_spend_budget()?;
    let when = match setup.rate {
        Some(rate) => format!("at {} records a second, a run ends after about {}", show_count(rate), show_time(time)),
        None if setup.duration < Duration::from_secs(30) => return None,
        None => format!("a saturated run is likely to end before its {}", show_time(setup.duration)),
    };
    Some(format!("{when}, when it has written {}; --max-bytes raises that", show_size(setup.max_bytes)))
}
