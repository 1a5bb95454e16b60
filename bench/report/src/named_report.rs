//! Several reports side by side.

use std::path::PathBuf;

use crate::{FileError, Report};

/// A report and what to call it.
#[derive(Clone, Debug)]
pub struct NamedReport {
    pub name: String,
    pub report: Report,
}

impl NamedReport {
    /// Loads reports, and names each after its file, with as much of the path as it takes to tell them apart.
    pub fn load_all(paths: &[PathBuf]) -> Result<Vec<NamedReport>, FileError> {
        let load = |(index, path): (usize, &PathBuf)| {
            let name = if paths[..index].contains(path) {
                format!("{} ({})", path.display(), index + 1)
            } else if paths.iter().filter(|other| other.file_stem() == path.file_stem()).count() > 1 {
                path.display().to_string()
            } else {
                path.file_stem().unwrap_or_default().display().to_string()
            };
            Ok(NamedReport { name, report: Report::load(path)? })
        };
        paths.iter().enumerate().map(load).collect()
    }

    /// Merges the reports into one, in which each of them is a target, or several.
    pub(crate) fn merge(reports: &[NamedReport]) -> Report {
        if let [only] = reports {
            return only.report.clone();
        }
        let mut merged = Report { complete: true, ..Report::default() };
        let mut first_round = 0u32;
        for NamedReport { name, report } in reports {
            if !report.complete {
                merged.complete = false;
                merged.stopped_because =
                    Some(format!("{name}: {}", report.stopped_because.as_deref().unwrap_or("incomplete")));
            }
            let several_targets = report.points.iter().any(|point| point.target != report.points[0].target);
            let mut next_round = first_round;
            for mut point in report.points.iter().cloned() {
                point.target = if several_targets { format!("{name}: {}", point.target) } else { name.clone() };
                // Runs of different reports were not interleaved, so they must share no round.
                for run in &mut point.runs {
                    run.repeat = run.repeat.saturating_add(first_round);
                    next_round = next_round.max(run.repeat.saturating_add(1));
                }
                merged.points.push(point);
            }
            first_round = next_round;
        }
        merged
    }
}
