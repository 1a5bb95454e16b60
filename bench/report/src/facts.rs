//! Where a report was measured, and what went wrong there, in printable words.

use crate::{Report, Setting, group_by::group_by, printable, units};

impl Report {
    pub(crate) fn machine_facts(&self) -> Vec<Setting> {
        let machine = &self.environment;
        let memory = format!("{} GiB", units::number(machine.memory_bytes as f64 / f64::from(1 << 30)));
        known([
            ("cpu", Some(machine.cpu.clone())),
            ("cores", Some(machine.cores.to_string())),
            ("load cores", Some(list(&machine.load_cores))),
            ("memory", (machine.memory_bytes > 0).then_some(memory)),
            ("kernel", Some(machine.kernel.clone())),
            ("filesystem", machine.filesystem.clone()),
            ("tcp congestion", machine.tcp_congestion.clone()),
            ("harness", Some(self.harness_version.clone())),
        ])
    }

    pub(crate) fn target_facts(&self, name: &str) -> Vec<Setting> {
        let Some(target) = self.targets.iter().find(|target| target.name == name) else { return Vec::new() };
        known([
            ("bootstrap server", target.bootstrap_server.clone()),
            ("binary", target.binary.clone()),
            ("version", target.version.clone()),
            ("brokers", (target.brokers > 0).then(|| target.brokers.to_string())),
            ("broker cores", target.cores.as_deref().map(list)),
        ])
    }

    /// Returns what makes the report unfit for comparison, each as a clause.
    pub(crate) fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        if !self.complete {
            let why = self.stopped_because.as_ref().map(|why| format!(" ({})", printable(why)));
            faults.push(format!("the plan did not finish{}", why.unwrap_or_default()));
        }
        let runs = || self.points.iter().flat_map(|point| &point.runs).map(|run| &run.measurement);
        let idle = runs().filter(|run| run.records_acked == 0 && run.records_per_sec == 0.0).count();
        if idle > 0 {
            faults.push(format!("{} measured no records", units::counted(idle, "run")));
        }
        let failed = runs()
            .flat_map(|run| &run.errors)
            .map(|(name, count)| (format!("failed with {}", printable(name)), *count));
        let mishandled = runs().filter_map(|run| run.detail.verification).flat_map(|found| {
            [
                ("went missing", found.lost),
                ("arrived twice", found.doubled),
                ("arrived out of order", found.reordered),
                ("arrived although aborted", found.aborted_reads),
            ]
            .map(|(problem, count)| (problem.to_string(), count))
        });
        for (problem, counts) in
            group_by(failed.chain(mishandled).filter(|(_, count)| *count > 0), |(problem, _)| problem.clone())
        {
            let records = counts.iter().fold(0, |sum: u64, (_, count)| sum.saturating_add(*count));
            faults.push(format!("{} {problem}", units::counted(records as usize, "record")));
        }
        faults
    }
}

fn known<const N: usize>(facts: [(&str, Option<String>); N]) -> Vec<Setting> {
    let setting =
        |(name, value): (&str, Option<String>)| Some(Setting { name: name.into(), value: printable(&value?) });
    facts.into_iter().filter_map(setting).filter(|setting| !setting.value.is_empty()).collect()
}

fn list(cores: &[usize]) -> String {
    cores.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}
