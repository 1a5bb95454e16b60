//! What `bench disk` measures: its summary, its table and its findings.

use crate::{
    DiskFigures, DiskLayer, DiskParams, DiskPoint, Durability, Latency, Warning,
    group_by::group_by,
    printable,
    statistics::median,
    table::{Column, Table},
    units,
};

pub(crate) const NOTE: &str = "The bare disk takes plain writes to one file for each partition. The engine appends batches of that \
    size as the broker does, through its journal. With durability disk each write is synced before it counts.";
/// A core that is this busy has nothing to spare.
const BUSY_SHARE: f64 = 0.9;
/// Other processes that take this share of a run's CPUs disturb it. The kernel's own writeback stays below it.
pub const DISTURBING_SHARE: f64 = 0.2;

impl DiskParams {
    pub fn label(&self) -> String {
        let DiskParams { write_size, partitions, durability, writes_in_flight, .. } = *self;
        let size = units::size(write_size as u64);
        format!(
            "durability={} write-size={size} partitions={partitions} in-flight={writes_in_flight}",
            durability.name()
        )
    }
}

impl DiskPoint {
    pub fn new(params: DiskParams) -> Self {
        Self { params, runs: Vec::new(), summary: DiskFigures::default() }
    }

    /// Adds a repeat and brings the summary up to date.
    pub fn push_run(&mut self, run: DiskFigures) {
        self.runs.push(run);
        let typical = |figure: fn(&DiskFigures) -> f64| median(self.runs.iter().map(figure)).unwrap_or_default();
        let warnings = group_by(self.runs.iter().flat_map(|run| &run.warnings), |warning| &warning.code);
        self.summary = DiskFigures {
            measured_secs: self.runs.iter().map(|run| run.measured_secs).sum(),
            writes: self.runs.iter().map(|run| run.writes).sum(),
            writes_per_sec: typical(|run| run.writes_per_sec),
            mib_per_sec: typical(|run| run.mib_per_sec),
            latency_us: Latency::merged(self.runs.iter().filter_map(|run| run.latency_us.as_ref())),
            cpu_share: typical(|run| run.cpu_share),
            other_cpu_share: typical(|run| run.other_cpu_share),
            warnings: warnings.into_iter().map(|(_, alike)| alike[0].clone()).collect(),
        };
    }
}

/// Both layers at one configuration.
pub(crate) struct Layers<'a> {
    pub params: DiskParams,
    pub bare: Option<&'a DiskFigures>,
    pub engine: Option<&'a DiskFigures>,
}

pub(crate) fn by_configuration(points: &[DiskPoint]) -> Vec<Layers<'_>> {
    let alike = group_by(points, |point| DiskParams { layer: DiskLayer::Bare, ..point.params });
    let layers = alike.into_iter().map(|(params, points)| {
        let of = |layer| points.iter().find(|point| point.params.layer == layer).map(|point| &point.summary);
        Layers { params, bare: of(DiskLayer::Bare), engine: of(DiskLayer::Engine) }
    });
    layers.collect()
}

pub(crate) fn table(points: &[DiskPoint]) -> Table {
    let rows = by_configuration(points);
    let column = |heading, cell: fn(&Layers) -> Option<String>| Column::figures(heading, &rows, cell);
    Table::of_filled([
        Column { numeric: false, ..column("durability", |row| Some(row.params.durability.name().into())) },
        column("write\nsize", |row| Some(units::size(row.params.write_size as u64))),
        column("partitions", |row| Some(row.params.partitions.to_string())),
        column("in\nflight", |row| Some(row.params.writes_in_flight.to_string())),
        column("bare\nMiB/s", |row| Some(units::number(row.bare?.mib_per_sec))),
        column("bare\np50", |row| Some(units::micros(row.bare?.latency_us.as_ref()?.p50 as f64))),
        column("bare\np99", |row| Some(units::micros(row.bare?.latency_us.as_ref()?.p99 as f64))).spare(2),
        column("engine\nMiB/s", |row| Some(units::number(row.engine?.mib_per_sec))),
        column("engine\np50", |row| Some(units::micros(row.engine?.latency_us.as_ref()?.p50 as f64))),
        column("engine\np99", |row| Some(units::micros(row.engine?.latency_us.as_ref()?.p99 as f64))).spare(2),
        column("engine\n/bare", |row| Some(units::times(row.engine?.mib_per_sec / row.bare?.mib_per_sec))).spare(1),
        column("engine\nCPU", |row| Some(units::percent(row.engine?.cpu_share))).spare(1),
        Column {
            numeric: false,
            ..column("engine\nlimited by", |row| Some(Bottleneck::of(row.engine?).name().into()))
        },
    ])
}

/// What kept the engine from being faster.
enum Bottleneck {
    Cpu,
    Disk,
    OtherProcesses,
}

impl Bottleneck {
    fn of(engine: &DiskFigures) -> Self {
        // A run may be too short for the warning.
        if engine.other_cpu_share >= DISTURBING_SHARE
            || engine.warnings.iter().any(|warning| warning.code == "machine_busy")
        {
            Self::OtherProcesses
        } else if engine.cpu_share + engine.other_cpu_share >= BUSY_SHARE {
            Self::Cpu
        } else {
            Self::Disk
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Disk => "disk",
            Self::OtherProcesses => "unknown",
        }
    }
}

pub(crate) fn findings(points: &[DiskPoint]) -> Vec<String> {
    let fastest = |layer, durability| {
        let alike = points.iter().filter(|point| (point.params.layer, point.params.durability) == (layer, durability));
        alike.max_by(|a, b| a.summary.mib_per_sec.total_cmp(&b.summary.mib_per_sec))
    };
    let mut sentences = Vec::new();
    for (durability, how) in [(Durability::Disk, "With every write synced"), (Durability::Cache, "Into the page cache")]
    {
        let Some((bare, engine)) = fastest(DiskLayer::Bare, durability).zip(fastest(DiskLayer::Engine, durability))
        else {
            continue;
        };
        let verdict = match Bottleneck::of(&engine.summary) {
            Bottleneck::Cpu => "so the core and not the disk limits it",
            Bottleneck::Disk => "so it waits for the disk, which is the limit",
            Bottleneck::OtherProcesses => "but partly with other processes, so the limit is unknown",
        };
        sentences.push(format!(
            "{how}, the bare disk took up to {} MiB/s, and the engine up to {} MiB/s on one core. That core was {} busy, {verdict}.",
            units::number(bare.summary.mib_per_sec),
            units::number(engine.summary.mib_per_sec),
            units::percent((engine.summary.cpu_share + engine.summary.other_cpu_share).min(1.0)),
        ));
    }
    let is_lone_sync = |params: DiskParams| {
        (params.layer, params.durability, params.writes_in_flight) == (DiskLayer::Bare, Durability::Disk, 1)
    };
    let lone = points
        .iter()
        .filter(|point| is_lone_sync(point.params))
        .min_by_key(|point| (point.params.write_size, point.params.partitions));
    if let Some(DiskPoint { params, summary: DiskFigures { latency_us: Some(latency), .. }, .. }) = lone {
        sentences.push(format!(
            "A lone synced write of {} took {} in the median, which is about the least that an acknowledgement from this disk can take.",
            units::size(params.write_size as u64),
            units::micros(latency.p50 as f64),
        ));
    }
    sentences
}

/// Returns one line for each kind of warning.
pub(crate) fn warnings<'a>(points: impl IntoIterator<Item = &'a DiskPoint>) -> Vec<String> {
    let points = Vec::from_iter(points);
    let alike = group_by(points.iter().flat_map(|point| &point.summary.warnings), |warning| &warning.code);
    let line = |(code, found): (_, Vec<&Warning>)| {
        printable(&format!("{code}: {} ({} of {} points)", found[0].message, found.len(), points.len()))
    };
    alike.into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_that_other_processes_kept_busy_is_not_called_the_limit() {
        let limit = |(cpu_share, other_cpu_share)| {
            Bottleneck::of(&DiskFigures { cpu_share, other_cpu_share, ..DiskFigures::default() }).name()
        };
        assert_eq!([(0.07, 0.92), (0.85, 0.1), (0.3, 0.1)].map(limit), ["unknown", "CPU", "disk"]);
    }
}
