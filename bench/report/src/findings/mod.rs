//! What a report shows, in a few sentences.

mod contrast;
mod sizing;
mod sweep;
mod transactions;

use self::sweep::Sweep;
use crate::{
    Labels, Latency, Point, Report, Verification, disk,
    kind::Kind,
    settings::{COLD_READER, FAILOVER},
    statistics::span,
    text::prefixed,
    units,
};

/// Returns plain sentences that are safe to print: what went wrong, what a failover or a cold reader did, and what each
/// sweep shows.
pub fn findings(report: &Report) -> Vec<String> {
    let mut sentences: Vec<String> = report.faults().iter().map(|fault| format!("In this report {fault}.")).collect();
    let labels = Labels::of(&report.points);
    sentences.extend(report.points.iter().filter_map(|point| failover(point, &labels)));
    sentences.extend(report.points.iter().filter_map(|point| cold_reader(point, &labels)));
    sentences.extend(sizing::findings(&report.points, &labels));
    sentences.extend(transactions::findings(&report.points, &labels));
    sentences.extend(disk::findings(&report.disk_points));
    for kind in Kind::ALL {
        let mut points = kind.select(&report.points);
        // The figures of a whole run only reflect a failover's gap, or how far a ramp went past its knee.
        points.retain(|point| point.params.failover.is_none() && point.params.ramp.is_none());
        sentences.extend(Sweep::new(kind, points).findings());
    }
    if report.points.iter().map(|point| point.runs.len()).max() == Some(1) {
        sentences
            .push("Each point ran once only, so any of this may be noise; --repeats 3 or more measures that.".into());
    }
    sentences
}

fn failover(point: &Point, labels: &Labels) -> Option<String> {
    let worst = point.summary.detail.failover?;
    let gaps = point.runs.iter().filter_map(|run| Some(run.measurement.detail.failover?.gap_us? as f64));
    let gap = match span(gaps).map(|(shortest, longest)| [shortest, longest].map(units::micros)) {
        None => "no record was sent there".into(),
        Some([shortest, longest]) if shortest == longest => format!("acknowledgements there paused for {longest}"),
        Some([shortest, longest]) => format!("acknowledgements there paused for {shortest} to {longest}"),
    };
    let verification = match point.summary.detail.verification {
        None => "No consumer checked the records; --consumers 1 does".into(),
        Some(Verification { checked, lost: 0, doubled: 0, reordered: 0, .. }) => {
            format!("Of {} records checked, none was lost, doubled or reordered", units::count(checked))
        }
        Some(Verification { checked, lost, doubled, reordered, .. }) => {
            let [checked, lost, doubled, reordered] = [checked, lost, doubled, reordered].map(units::count);
            format!("With {checked} records checked, {lost} were lost, {doubled} doubled and {reordered} reordered")
        }
    };
    Some(format!(
        "When the leader of {}{} was {}{}, {gap}. {verification}.",
        units::counted(worst.partitions, "partition"),
        if worst.led_quorum { " and of the quorum" } else { "" },
        if point.params.failover.as_ref()?.starts_with("kill") { "killed" } else { "stopped cleanly" },
        prefixed(" with ", &labels.without(&[FAILOVER]).label_with_ack_wait(point)),
    ))
}

fn cold_reader(point: &Point, labels: &Labels) -> Option<String> {
    let reading = point.summary.detail.cold_reading.as_ref()?;
    let p99 = |latency: &Option<Latency>| Some(units::micros(latency.as_ref()?.p99 as f64));
    let effect = p99(&reading.ack_latency_alone_us)
        .zip(p99(&reading.ack_latency_beside_us))
        .map(|(alone, beside)| format!(" The producers' p99 latency was {alone} alone and {beside} beside it."));
    Some(format!(
        "The cold reader read {} MiB/s in its turns{}.{}",
        units::number(reading.wire_mib_per_sec),
        prefixed(" with ", &labels.without(&[COLD_READER]).label_with_ack_wait(point)),
        effect.unwrap_or_default(),
    ))
}
