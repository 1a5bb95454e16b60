//! A made-up broker whose figures follow from its params, on a machine with seeded noise.

use hdrhistogram::Histogram;
use logwheel_report::*;

pub const MARKUP: &str = "=1+1 <script>alert(1)</script> | [x](y) \u{1b}[31m\n\u{9b}";

pub struct Machine {
    pub random: fastrand::Rng,
    /// The standard deviation of a run's logarithm.
    pub spread: f64,
    /// The share of runs that something else on the machine slows by 20 to 60%.
    pub disturbed_share: f64,
    /// Drift is noise like `spread`, but the same for all runs of a round.
    pub drift: f64,
    pub with_latency: bool,
}

impl Machine {
    pub fn quiet() -> Machine {
        Machine {
            random: fastrand::Rng::with_seed(1),
            spread: 0.01,
            disturbed_share: 0.0,
            drift: 0.0,
            with_latency: true,
        }
    }

    /// Makes up a report. Each target comes with its relative cost of a record.
    pub fn run(&mut self, targets: &[(&str, f64)], grid: &[Params], repeats: u32) -> Report {
        let point =
            |params: &Params, name: &str| Point { target: name.into(), params: params.clone(), ..Point::default() };
        let mut points: Vec<_> =
            grid.iter().flat_map(|params| targets.iter().map(|(name, cost)| (point(params, name), cost))).collect();
        for repeat in 0..repeats {
            let round = (self.drift * self.normal()).exp();
            for (point, cost) in &mut points {
                let disturbed =
                    if self.random.f64() < self.disturbed_share { 1.2 + 0.4 * self.random.f64() } else { 1.0 };
                let cost = **cost * round * disturbed * (self.spread * self.normal()).exp();
                let measurement = self.measure(&point.params, cost);
                let series = series(&measurement);
                point.push_run(Run { repeat, measurement, series });
            }
        }
        Report {
            schema: SCHEMA_VERSION,
            complete: true,
            environment: Environment { kernel: "6.1".into(), cpu: "a CPU".into(), cores: 2, ..Environment::default() },
            targets: targets
                .iter()
                .map(|(name, _)| Target { name: name.to_string(), brokers: 1, ..Target::default() })
                .collect(),
            points: points.into_iter().map(|(point, _)| point).collect(),
            ..Report::default()
        }
    }

    fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0
    }

    fn measure(&self, params: &Params, cost: f64) -> Measurement {
        let (records_per_batch, wait_us, left) = match params.rate {
            None => (params.batch_size as f64 / 110.0, 50_000.0, BatchesLeft { full: 100, ..BatchesLeft::default() }),
            Some(rate) => (
                1.0 + (rate * params.linger_ms) as f64 / 1000.0 / f64::from(params.partitions),
                params.linger_ms as f64 * 1000.0,
                BatchesLeft { linger: 90, pulled_along: 10, ..BatchesLeft::default() },
            ),
        };
        let cpu_ns = cost * (100.0 + 20_000.0 / records_per_batch);
        let records_per_sec = params.rate.map_or(1e9 / cpu_ns, |rate| rate as f64);
        let latencies = (0..200).map(|step| (cost * (100.0 + (50.0 + wait_us) * f64::from(step) / 200.0)) as u64);
        Measurement {
            records_acked: 3 * records_per_sec as u64,
            records_per_sec,
            payload_mib_per_sec: records_per_sec * 100.0 / f64::from(1 << 20),
            ack_latency_us: self.with_latency.then(|| latency(latencies)),
            records_per_batch: Some(records_per_batch),
            broker_cpu_ns_per_record: Some(cpu_ns),
            client_cpu_ns_per_record: Some(80.0),
            detail: Detail {
                measured_secs: 3.0,
                requests_per_sec: Some(records_per_sec / records_per_batch),
                batches_left: Some(left),
                latency_split_us: Some(LatencySplit {
                    schedule_lag: 5.0,
                    batch_wait: wait_us / 2.0,
                    round_trip: 120.0 * cost,
                }),
                ..Detail::default()
            },
            ..Measurement::default()
        }
    }
}

fn series(measurement: &Measurement) -> Vec<Second> {
    let second = |start| Second {
        start_secs: f64::from(start),
        secs: 1.0,
        records_acked: measurement.records_per_sec as u64,
        ack_p99_us: measurement.ack_latency_us.as_ref().map(|latency| latency.p99),
        ..Second::default()
    };
    (0..3).map(second).collect()
}

pub fn latency(micros: impl IntoIterator<Item = u64>) -> Latency {
    let mut histogram = Histogram::new(2).unwrap();
    micros.into_iter().for_each(|value| histogram.record(value).unwrap());
    Latency::from_histogram(&histogram).unwrap()
}

pub fn saturated() -> Params {
    Params {
        batch_size: 16 << 10,
        linger_ms: 5,
        partitions: 1,
        record_size: 100,
        acks: "all".into(),
        ..Params::default()
    }
}

pub fn fixed_rate() -> Params {
    Params { rate: Some(50_000), ..saturated() }
}

pub fn replayed(shape: &str, batch_size: usize) -> Params {
    Params { replay: Some(shape.into()), batch_size, ..saturated() }
}

/// Returns two batch sizes, lingers and partition counts, saturated and at a fixed rate.
pub fn grid() -> Vec<Params> {
    let point = |bits: u32| Params {
        rate: (bits & 8 > 0).then_some(50_000),
        batch_size: if bits & 4 > 0 { 256 << 10 } else { 16 << 10 },
        linger_ms: if bits & 2 > 0 { 20 } else { 1 },
        partitions: if bits & 1 > 0 { 16 } else { 1 },
        ..saturated()
    };
    (0..16).map(point).collect()
}

/// Returns a report of one target on a quiet machine.
pub fn report(grid: &[Params], repeats: u32) -> Report {
    Machine::quiet().run(&[("logwheel", 1.0)], grid, repeats)
}

pub fn named(name: &str, report: Report) -> NamedReport {
    NamedReport { name: name.into(), report }
}

/// Changes every run, and the summaries with them.
pub fn edit_runs(report: &mut Report, edit: impl Fn(&mut Measurement)) {
    for point in &mut report.points {
        for mut run in std::mem::take(&mut point.runs) {
            edit(&mut run.measurement);
            point.push_run(run);
        }
    }
}

/// Returns a report with [`MARKUP`] in every place that takes a user's text.
pub fn report_with_markup() -> Report {
    let with_payload = |payload: &str| Params {
        payload: payload.into(),
        topic_config: [(MARKUP.into(), MARKUP.into())].into(),
        ..fixed_rate()
    };
    let mut report =
        Machine::quiet().run(&[("plain", 1.0), (MARKUP, 2.0)], &[with_payload("random"), with_payload(MARKUP)], 2);
    edit_runs(&mut report, |run| {
        run.warnings.push(Warning { code: MARKUP.into(), message: MARKUP.into() });
        run.errors.insert(MARKUP.into(), 1);
    });
    report.environment.cpu = MARKUP.into();
    report.targets[1].version = Some(MARKUP.into());
    Report {
        complete: false,
        stopped_because: Some(MARKUP.into()),
        name: MARKUP.into(),
        started_at: MARKUP.into(),
        ..report
    }
}

#[track_caller]
pub fn assert_printable(text: &str) {
    assert!(!text.contains(|character: char| character.is_control() && character != '\n'), "{text:?}");
}

/// Asserts that the text holds the phrase, whatever its spacing and line breaks.
#[track_caller]
pub fn assert_says(text: &str, phrase: &str) {
    assert!(text.split_whitespace().collect::<Vec<_>>().join(" ").contains(phrase), "no {phrase:?} in:\n{text}");
}
