//! What the points with transactions show: each target's highest rate of commits, and whether aborts stayed hidden.

use crate::{Labels, Metric, Point, group_by::group_by, kind::Kind, text::prefixed, units};

pub fn findings(points: &[Point], labels: &Labels) -> Vec<String> {
    let targets = group_by(Kind::Saturated.select(points), |point| &point.target);
    targets.iter().filter_map(|(_, points)| peak(points, labels)).chain(hidden_aborts(points)).collect()
}

fn peak(points: &[&Point], labels: &Labels) -> Option<String> {
    let rates = points.iter().filter_map(|point| Some((point, Metric::Transactions.of(&point.summary)?)));
    let (point, rate) = rates.max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(format!(
        "Commits peaked at {}{}. The median one took {}.",
        Metric::Transactions.format_with_unit(rate),
        prefixed(" with ", &labels.label_with_ack_wait(point)),
        units::micros(Metric::CommitP50.of(&point.summary)?),
    ))
}

/// Returns a sentence only if the check held in every run, since the report's faults already name any failure.
fn hidden_aborts(points: &[Point]) -> Option<String> {
    let mut aborted = 0_u64;
    let mut checked = 0_u64;
    for point in points.iter().filter(|point| point.params.reads_committed() && point.params.abort_share > 0.0) {
        let found = point.summary.detail.verification?;
        if [found.aborted_reads, found.lost, found.unread] != [0; 3] {
            return None;
        }
        aborted = aborted.saturating_add(point.summary.detail.transactions.as_ref()?.aborted);
        checked = checked.saturating_add(found.checked);
    }
    (aborted > 0).then(|| {
        format!(
            "With {} aborted, read_committed consumers saw no aborted record, and missed none of {}.",
            units::counted(aborted as usize, "transaction"),
            units::counted(checked as usize, "committed record"),
        )
    })
}
