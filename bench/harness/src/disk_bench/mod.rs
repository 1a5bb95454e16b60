//! `bench disk`: which runs to make of the bare disk and of the storage engine, and a fresh process for each.

mod worker;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use logwheel_disk::Job;
use logwheel_report::{
    DiskFigures, DiskLayer, DiskParams, DiskPoint, Durability, Environment, Report, SCHEMA_VERSION, Warning, printable,
    units::{counted, nanos, percent},
};

use self::worker::run_worker;
pub use self::worker::serve_as_worker;
use crate::{
    machine::{
        self, cpu_time, cpus,
        disk::{self, Filesystem},
    },
    session::now,
    settings::check_point_count,
    units::{GIB, show_size, show_time},
};

const DEFAULT_MAX_BYTES: u64 = 2 * GIB;
/// Memory is touched for a run as if it wrote this fast.
const FASTEST_BYTES_PER_SEC: f64 = 2e9;
/// The time to start a process, make its files and remove them.
const OVERHEAD_PER_RUN: Duration = Duration::from_millis(700);

/// The lists form a grid.
pub struct DiskOptions {
    pub data_dir: PathBuf,
    pub durabilities: Vec<Durability>,
    pub write_sizes: Vec<usize>,
    pub partitions: Vec<usize>,
    pub writes_in_flight: Vec<usize>,
    pub duration: Duration,
    pub repeats: u32,
    pub max_bytes: Option<u64>,
}

pub struct DiskPlan {
    options: DiskOptions,
    points: Vec<DiskParams>,
    filesystem: Filesystem,
    max_bytes: u64,
    cpus: Vec<usize>,
}

impl DiskPlan {
    pub fn new(options: DiskOptions) -> Result<Self> {
        let DiskOptions { data_dir, durabilities, write_sizes, partitions, writes_in_flight, .. } = &options;
        ensure!(data_dir.is_dir() || !data_dir.exists(), "--data-dir {} is not a directory", data_dir.display());
        ensure!(options.duration.as_millis() >= 10, "--duration must be at least 10ms");
        let lengths = [durabilities.len(), write_sizes.len(), partitions.len(), writes_in_flight.len()];
        check_point_count(lengths.into_iter().fold(2, usize::saturating_mul))?;
        let mut points = Vec::new();
        for &durability in durabilities {
            for &partitions in partitions {
                for &write_size in write_sizes {
                    for &writes_in_flight in writes_in_flight {
                        let params = |layer| DiskParams { layer, write_size, partitions, durability, writes_in_flight };
                        if !points.contains(&params(DiskLayer::Bare)) {
                            points.extend([DiskLayer::Bare, DiskLayer::Engine].map(params));
                        }
                    }
                }
            }
        }

        let filesystem = Filesystem::under(data_dir);
        let free_bytes = filesystem.free_bytes.unwrap_or(u64::MAX);
        let max_bytes = options.max_bytes.unwrap_or(DEFAULT_MAX_BYTES.min(free_bytes / 4));
        // The other half is for the engine's journal, and for what its segments reserve.
        ensure!(
            max_bytes <= free_bytes / 2,
            "{} has {} free; lower --max-bytes to half of that",
            data_dir.display(),
            show_size(free_bytes)
        );
        let needed = points
            .iter()
            .map(|point| 4 * (point.write_size * point.partitions.max(point.writes_in_flight)) as u64)
            .max();
        ensure!(
            needed <= Some(max_bytes),
            "four writes to each partition take {}, and a run may write {}; lower --write-size or --partitions, or raise --max-bytes",
            show_size(needed.unwrap_or_default()),
            show_size(max_bytes)
        );
        Ok(Self { options, points, filesystem, max_bytes, cpus: cpus::allowed(None)? })
    }

    pub fn summary(&self) -> String {
        let runs = self.points.len() * self.options.repeats as usize;
        format!(
            "plan disk: {}, {}, about {}\n  disk: up to {} a run and the engine's journal, under {}, deleted before the next",
            counted(self.points.len(), "point"),
            counted(runs, "run"),
            show_time((self.options.duration.mul_f64(1.25) + OVERHEAD_PER_RUN) * runs as u32),
            show_size(self.max_bytes),
            printable(&self.options.data_dir.to_string_lossy()),
        )
    }

    /// Makes the runs, and saves the report after each. The report is returned also if a run has failed.
    pub fn run(
        &self,
        out: &Path,
        stop: &AtomicBool,
        on_run: &dyn Fn(DiskParams, &DiskFigures),
    ) -> Result<(Report, Result<()>)> {
        let mut report = Report {
            schema: SCHEMA_VERSION,
            name: "disk".into(),
            started_at: now(),
            harness_version: env!("CARGO_PKG_VERSION").into(),
            environment: Environment {
                cores: self.cpus.len(),
                filesystem: self.filesystem.name.clone(),
                ..machine::environment()
            },
            ..Report::default()
        };
        let data_dir = &self.options.data_dir;
        let made: Vec<&Path> = data_dir.ancestors().take_while(|directory| !directory.exists()).collect();
        fs::create_dir_all(data_dir).with_context(|| format!("cannot make --data-dir {}", data_dir.display()))?;
        let mut rounds = (0..self.options.repeats).flat_map(|_| self.points.iter().enumerate());
        let result = rounds.try_for_each(|(index, params)| {
            let figures = self.run_once(*params, stop).with_context(|| params.label())?;
            on_run(*params, &figures);
            if index == report.disk_points.len() {
                report.disk_points.push(DiskPoint::new(*params));
            }
            report.disk_points[index].push_run(figures);
            anyhow::Ok(report.save(out)?)
        });
        for directory in made {
            // Removing fails, as intended, if anyone else has put something in the directory.
            let _ = fs::remove_dir(directory);
        }
        report.complete = result.is_ok();
        report.stopped_because = result.as_ref().err().map(|error| format!("{error:#}"));
        report.save(out)?;
        Ok((report, result))
    }

    fn run_once(&self, params: DiskParams, stop: &AtomicBool) -> Result<DiskFigures> {
        let DiskOptions { data_dir, duration, .. } = &self.options;
        let should_stop = || stop.load(Ordering::Relaxed);
        let scratch = tempfile::Builder::new().prefix("logwheel-bench-").tempdir_in(data_dir);
        let scratch =
            scratch.with_context(|| format!("cannot write under {}; choose another --data-dir", data_dir.display()))?;
        if (params.layer, params.durability) != (DiskLayer::Bare, Durability::Disk) {
            let bytes = self.max_bytes.min((FASTEST_BYTES_PER_SEC * duration.as_secs_f64()) as u64);
            disk::touch_memory(data_dir, bytes, should_stop)?;
        }
        let job = Job {
            params,
            directory: scratch.path().into(),
            cpu: self.cpus[0],
            duration: *duration,
            max_bytes: self.max_bytes,
        };
        let mut figures = run_worker(&job, &should_stop)?;
        let mut warn = |code: &str, message| figures.warnings.push(Warning { code: code.into(), message });
        if self.filesystem.is_memory() {
            warn(
                "tmpfs",
                "the data was on tmpfs, which is memory and makes fsync free. Give --data-dir on a disk".into(),
            );
        }
        if cpu_time::is_disturbing(
            Duration::from_secs_f64(figures.other_cpu_share * figures.measured_secs),
            figures.other_cpu_share,
        ) {
            warn(
                "machine_busy",
                format!(
                    "other processes, or the hypervisor, took {} of a run's core. Repeat it on a quiet machine",
                    percent(figures.other_cpu_share)
                ),
            );
        }
        if figures.measured_secs < duration.as_secs_f64().min(1.0) / 2.0 {
            let measured = nanos(figures.measured_secs * 1e9);
            warn(
                "short_run",
                format!("a run reached its byte budget after measuring for {measured}. Raise --max-bytes"),
            );
        }
        Ok(figures)
    }
}
