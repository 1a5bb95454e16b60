//! Reports on standard error how far the moves have come, and what holds them up.

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use logwheel_harness::units::show_size;
use logwheel_report::units::counted;

use super::task::Task;
use crate::output::{joined, notice, warn};

const REPORT_INTERVAL: Duration = Duration::from_secs(5);
/// After this long without progress, the reason is given even if it is only that the copies are slow.
const SLOW_WARNING: Duration = Duration::from_secs(30);
const SLOW: &str = "a target replica does not catch up; if the throttle is below the rate of writes, raise it";
const NAMES_SHOWN: usize = 5;

pub struct MoveProgress {
    total: usize,
    total_bytes: u64,
    ended: usize,
    ended_bytes: u64,
    last_end: Instant,
    last_progress: Instant,
    last_report: Instant,
    warned: HashSet<String>,
}

impl MoveProgress {
    pub fn new(tasks: &[Task]) -> Self {
        Self {
            total: tasks.len(),
            total_bytes: tasks.iter().map(Task::bytes_to_copy).sum(),
            ended: 0,
            ended_bytes: 0,
            last_end: Instant::now(),
            last_progress: Instant::now(),
            last_report: Instant::now(),
            warned: HashSet::new(),
        }
    }

    pub fn note_progress(&mut self) {
        self.last_progress = Instant::now();
    }

    pub fn note_end(&mut self, task: &Task) {
        self.ended += 1;
        self.ended_bytes += task.bytes_to_copy();
        self.last_end = Instant::now();
        self.note_progress();
    }

    pub fn since_last_end(&self) -> Duration {
        self.last_end.elapsed()
    }

    pub fn stalled_for(&self) -> Duration {
        self.last_progress.elapsed()
    }

    pub fn report<'a>(&mut self, tasks: impl Iterator<Item = &'a Task> + Clone) {
        if self.last_report.elapsed() < REPORT_INTERVAL {
            return;
        }
        self.last_report = Instant::now();
        let copied = |task: &Task| task.least_lag_bytes.map_or(0, |lag| task.bytes_to_copy().saturating_sub(lag));
        notice(format_args!(
            "{} of {} done, {} of {} copied",
            self.ended,
            counted(self.total, "partition"),
            show_size(self.ended_bytes + tasks.clone().map(copied).sum::<u64>()),
            show_size(self.total_bytes)
        ));
        for (reason, names) in held_up(tasks, self.stalled_for() >= SLOW_WARNING) {
            if self.warned.insert(reason.to_owned()) {
                warn(format_args!("waiting for {}: {reason}", some_partitions(&names)));
            }
        }
    }
}

/// Returns a line for each reason why tasks make no progress.
pub fn reasons<'a>(tasks: impl Iterator<Item = &'a Task>) -> String {
    let lines = held_up(tasks, true).into_iter();
    lines.map(|(reason, names)| format!("\n  {}: {reason}.", some_partitions(&names))).collect()
}

fn held_up<'a>(tasks: impl Iterator<Item = &'a Task>, includes_slow: bool) -> BTreeMap<&'a str, Vec<String>> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for task in tasks {
        let is_slow = includes_slow && task.least_lag_bytes.is_some();
        if let Some(reason) = task.obstacle.as_deref().or(is_slow.then_some(SLOW)) {
            names.entry(reason).or_default().push(task.id.name());
        }
    }
    names
}

pub fn some_partitions(names: &[String]) -> String {
    let more = names.len().saturating_sub(NAMES_SHOWN);
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    joined(names.iter().take(NAMES_SHOWN), ", ") + &more
}
