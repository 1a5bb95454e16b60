//! Intervals for the ratio of two sets of runs. Noise in a benchmark scales with the figure, so all work is on logarithms.

use statrs::{
    distribution::{ContinuousCDF, StudentsT},
    statistics::Statistics,
};

/// The chance of error that a family of tests shares.
pub const RISK: f64 = 0.05;

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(values[(values.len() - 1) / 2].midpoint(upper))
}

/// The logarithm of a ratio, and how well the runs pin it down.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub log: f64,
    /// `None` with a single run, which says nothing about noise.
    noise: Option<Noise>,
}

#[derive(Clone, Copy, Debug)]
struct Noise {
    standard_error: f64,
    freedom: f64,
}

impl Estimate {
    fn of_logs(logs: &[f64]) -> Estimate {
        let runs = logs.len() as f64;
        let noise = (runs > 1.0).then(|| Noise { standard_error: logs.std_dev() / runs.sqrt(), freedom: runs - 1.0 });
        Estimate { log: logs.mean(), noise }
    }

    /// `new` over `base`, round by round.
    pub fn paired(base: &[(u32, f64)], new: &[(u32, f64)]) -> Option<Estimate> {
        let log_ratio = |(round, base): &(u32, f64)| Some((new.iter().find(|run| run.0 == *round)?.1 / base).ln());
        let logs: Vec<f64> = base.iter().filter_map(log_ratio).collect();
        (!logs.is_empty()).then(|| Estimate::of_logs(&logs))
    }

    /// The range that the true logarithm falls below with chance `risk`, and above with chance `risk`.
    pub fn bounds(&self, risk: f64) -> Option<(f64, f64)> {
        let Noise { standard_error, freedom } = self.noise?;
        let margin = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(1.0 - risk) * standard_error;
        Some((self.log - margin, self.log + margin))
    }

    /// Whether the ratio is told apart from 1, as one of `tests` two-sided tests.
    pub fn differs(&self, tests: usize) -> Option<bool> {
        self.bounds(RISK / 2.0 / tests as f64).map(|(low, high)| low > 0.0 || high < 0.0)
    }
}
