//! Shows a session's progress, as a bar on a terminal and a line for each run elsewhere, and handles Ctrl-C.

use std::{
    ops::RangeInclusive,
    path::Path,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use logwheel_harness::{Plan, ProgressListener, Session, TestBed, ignores_sighup};
use logwheel_report::{Report, Run, Second, units};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::output::{notice, warn};

const STEPS: u64 = 1_000_000;
/// A log gets a line for each second of a run that lasts between these times, and for each tenth second of a longer
/// one.
const LOGGED_SECS: RangeInclusive<u64> = 3..=60;
const BAR: &str = "{bar:24} {percent:>3}% {elapsed:>3} {wide_msg}";
/// The progress template for a search, whose length is not known in advance.
pub const SPINNER: &str = "{spinner} {elapsed:>3} {prefix}: {wide_msg}";

/// Runs `work` in a session. The report is saved whether `work` fails or not, so both are returned.
pub fn in_session<T>(
    plan: &Plan,
    test_bed: &TestBed,
    out: &Path,
    template: Option<&str>,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<(Report, Result<T>)> {
    let stop = flag_set_by_signals()?;
    let display = Display(ProgressBar::new(STEPS).with_style(ProgressStyle::with_template(template.unwrap_or(BAR))?));
    let mut session = Session::open(plan, test_bed, out.to_owned(), &stop, &display)?;
    // The ticking thread starts after the session has opened, so that it inherits the load's CPUs and keeps off the
    // broker's.
    display.0.enable_steady_tick(Duration::from_millis(500));
    let result = work(&mut session);
    display.0.finish_and_clear();
    let report = session.close(&result)?;
    notice(format_args!("report: {}", out.display()));
    Ok((report, result))
}

/// SIGHUP is handled too, so that closing the terminal leaves nothing behind.
pub fn flag_set_by_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM].into_iter().chain((!ignores_sighup()).then_some(SIGHUP)) {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    Ok(stop)
}

struct Display(ProgressBar);

impl Display {
    fn log(&self, line: &str) {
        if self.0.is_hidden() {
            notice(line);
        }
    }
}

impl ProgressListener for Display {
    fn note(&self, text: &str) {
        self.0.suspend(|| warn(text));
    }

    fn phase(&self, name: &str) {
        self.0.set_prefix(name.to_owned());
        self.log(name);
    }

    fn waiting(&self, reason: &str) {
        self.0.set_message(reason.to_owned());
        self.log(reason);
    }

    fn run_started(&self, label: &str) {
        self.0.set_message(label.to_owned());
    }

    fn second_ended(&self, label: &str, second: &Second, duration: Duration) {
        let micros = |name: &str, latency: Option<u64>| {
            latency.map(|latency| format!("{name} {}", units::micros(latency as f64)))
        };
        let figures = [
            Some(format!("{} records/s", units::rate(second.records_acked as f64))),
            second.payload_bytes.map(|bytes| format!("{} MiB/s", units::number(bytes as f64 / f64::from(1 << 20)))),
            micros("p50", second.ack_p50_us),
            micros("p99", second.ack_p99_us),
            micros("end-to-end p99", second.end_to_end_p99_us),
            second.lag_records.map(|lag| format!("lag {}", units::count(lag))),
        ];
        let figures = figures.into_iter().flatten().collect::<Vec<_>>().join(", ");
        self.0.set_message(format!("{figures}: {label}"));
        let elapsed_secs = second.start_secs as u64 + 1;
        if LOGGED_SECS.contains(&duration.as_secs()) || elapsed_secs.is_multiple_of(10) {
            self.log(&format!("     at {elapsed_secs} s: {figures}"));
        }
    }

    fn run_finished(&self, label: &str, Run { measurement, .. }: &Run, share: Option<f64>) {
        let done = share.map(|share| {
            self.0.inc((share * STEPS as f64) as u64);
            format!("{:3.0}%", self.0.position() as f64 * 100.0 / STEPS as f64)
        });
        let rate = units::rate(measurement.records_per_sec);
        let p99s = [("ack", &measurement.ack_latency_us), ("end-to-end", &measurement.end_to_end_latency_us)];
        let p99s =
            p99s.map(|(name, latency)| Some(format!(", {name} p99 {}", units::micros(latency.as_ref()?.p99 as f64))));
        let p99s: String = p99s.into_iter().flatten().collect();
        self.log(&format!("{} {label}: this run had {rate} records/s{p99s}", done.unwrap_or(" ".into())));
    }
}
