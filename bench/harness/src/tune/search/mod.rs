//! Which runs to make in search of a setting, and when to believe one. Nothing here touches a broker.

use anyhow::Result;
use statrs::{
    distribution::{ContinuousCDF, StudentsT},
    statistics::Statistics,
};

use super::cost::Cost;

/// The share of the limit that advice may use. A real producer adds delays of its own, such as a JVM's pauses.
pub const LIMIT_SHARE: f64 = 0.8;
/// The shares of the highest sustained rate that are tried in turn, since at that rate itself latency is a matter of
/// luck.
const RATE_SHARES: [f64; 3] = [0.8, 0.5, 0.25];
/// Smaller differences in cost or rate are noise, and the simpler setting wins.
const TIE: f64 = 1.1;
/// A run whose p99 is this many times the goal rules its setting out.
const PLAIN_FAILURE: f64 = 1.5;
pub const FINALISTS: usize = 3;
const ROUNDS_OF_FINALISTS: usize = 3;
const BISECTIONS: usize = 3;
const LOWEST_RATE: u64 = 100;

/// What one run at a fixed rate showed.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub p99_us: f64,
    pub kept_up: bool,
    pub disturbed: bool,
    pub cost: Cost,
}

/// Makes runs for a search. Candidates are numbered from the simplest up.
pub trait Probe {
    fn peak_rate(&mut self, candidate: usize) -> Result<u64>;
    fn sample(&mut self, choice: Choice) -> Result<Sample>;
    fn begin(&mut self, _phase: &str) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub candidate: usize,
    pub rate: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Winner {
    pub choice: Choice,
    /// The upper bound on the p99, from the confirming runs alone.
    pub p99_bound_us: f64,
}

pub struct Search<'a, P> {
    pub probe: &'a mut P,
    /// Each candidate's partitions and consumers, which do not fall from one to the next.
    pub sizes: &'a [(u32, u32)],
    pub limit_us: f64,
    /// There must be at least two repeats, or nothing is known of the noise.
    pub repeats: usize,
    pub random: fastrand::Rng,
}

impl<P: Probe> Search<'_, P> {
    /// Finds the cheapest setting that meets the limit at `rate`, among those with the fewest partitions and consumers
    /// that do.
    pub fn cheapest_at(&mut self, rate: u64) -> Result<Option<Winner>> {
        self.probe.begin("trying each setting once");
        let mut viable = Vec::new();
        for choice in (0..self.sizes.len()).map(|candidate| Choice { candidate, rate }) {
            let sample = self.sample(choice)?;
            if sample.kept_up && sample.p99_us <= self.goal_us() * PLAIN_FAILURE {
                viable.push((choice, sample));
            }
        }
        let safest = viable.iter().min_by(|a, b| a.1.p99_us.total_cmp(&b.1.p99_us)).map(|(choice, _)| *choice);

        // Settings that passed rank first, and near misses get their second chance after them.
        let class =
            |(choice, sample): &(Choice, Sample)| (sample.p99_us > self.goal_us(), self.sizes[choice.candidate]);
        let fewest_bytes = viable.iter().map(|(_, sample)| sample.cost.bytes).fold(f64::INFINITY, f64::min);
        let cost = |sample: &Sample| sample.cost.in_nanos(fewest_bytes);
        let mut ranked = Vec::new();
        while let Some(best_class) = viable.iter().map(class).min() {
            let in_class = viable.iter().enumerate().filter(|(_, entry)| class(entry) == best_class);
            let lowest_cost = in_class.clone().map(|(_, (_, sample))| cost(sample)).fold(f64::INFINITY, f64::min);
            let simplest = in_class.clone().find(|(_, (_, sample))| cost(sample) <= lowest_cost * TIE);
            ranked.push(viable.remove(simplest.map_or(0, |(index, _)| index)).0);
        }
        // The cheapest settings are those nearest the limit and may all fail, so the one with the lowest latency is
        // tried last.
        ranked.truncate(FINALISTS * ROUNDS_OF_FINALISTS - 1);
        ranked.extend(safest.filter(|safest| !ranked.contains(safest)));
        self.first_confirmed(ranked.chunks(FINALISTS).map(<[Choice]>::to_vec))
    }

    /// Finds the setting that sustains the highest rate within the limit, and a rate that it sustains with room to
    /// spare.
    pub fn highest_rate(&mut self) -> Result<Option<Winner>> {
        self.probe.begin("searching for each setting's highest rate");
        let mut best_so_far: Vec<Choice> = Vec::new();
        for candidate in 0..self.sizes.len() {
            let to_beat = best_so_far.last().map(|best| (best.rate as f64 * TIE) as u64);
            best_so_far.extend(self.highest_rate_of(candidate, to_beat)?.map(|rate| Choice { candidate, rate }));
        }
        let finalists = |share: f64| {
            let eased = |best: &Choice| Choice { rate: rounded_down(best.rate as f64 * share), ..*best };
            best_so_far.iter().rev().take(FINALISTS).map(eased).collect()
        };
        self.first_confirmed(RATE_SHARES.into_iter().map(finalists))
    }

    /// Returns the candidate's highest rate, or `None` if one run shows that it does not beat `to_beat`.
    fn highest_rate_of(&mut self, candidate: usize, to_beat: Option<u64>) -> Result<Option<u64>> {
        let bracket = match to_beat {
            None => self.first_bracket(candidate)?,
            // A peak below a rate that has just passed came from a disturbed run, and is no upper bound.
            Some(rate) if self.passes(Choice { candidate, rate })? => {
                Some((rate, self.probe.peak_rate(candidate)?.max(rate * 3 / 2)))
            }
            Some(_) => None,
        };
        let Some((mut passed, mut failed)) = bracket else { return Ok(None) };
        for _ in 0..BISECTIONS {
            if (failed as f64) < passed as f64 * TIE {
                break;
            }
            let rate = (passed as f64 * failed as f64).sqrt() as u64;
            if self.passes(Choice { candidate, rate })? {
                passed = rate;
            } else {
                failed = rate;
            }
        }
        Ok(Some(passed))
    }

    /// Returns a rate that passes and one that does not, found by coming down from the peak.
    fn first_bracket(&mut self, candidate: usize) -> Result<Option<(u64, u64)>> {
        let mut failed = self.probe.peak_rate(candidate)?.max(2 * LOWEST_RATE);
        let mut rate = failed / 2;
        while !self.passes(Choice { candidate, rate })? {
            if rate == LOWEST_RATE {
                return Ok(None);
            }
            (failed, rate) = (rate, (rate / 8).max(LOWEST_RATE));
        }
        Ok(Some((rate, failed)))
    }

    fn passes(&mut self, choice: Choice) -> Result<bool> {
        self.sample(choice).map(|sample| self.is_within_goal(sample))
    }

    /// Returns the first finalist that passes twice. The winner of noisy runs is partly lucky, so it must pass again on
    /// runs that had no part in choosing it.
    fn first_confirmed(&mut self, rounds: impl Iterator<Item = Vec<Choice>>) -> Result<Option<Winner>> {
        for finalists in rounds.filter(|finalists| !finalists.is_empty()) {
            self.probe.begin("repeating the finalists");
            for Winner { choice, .. } in self.passing(&finalists)? {
                self.probe.begin("confirming on fresh runs");
                if let Some(winner) = self.passing(&[choice])?.pop() {
                    return Ok(Some(winner));
                }
            }
        }
        Ok(None)
    }

    /// Repeats the choices in shuffled rounds, and keeps those whose bound is within the goal, in their order.
    fn passing(&mut self, choices: &[Choice]) -> Result<Vec<Winner>> {
        let mut samples = vec![Vec::new(); choices.len()];
        let mut alive: Vec<_> = (0..choices.len()).collect();
        for _ in 0..self.repeats {
            self.random.shuffle(&mut alive);
            for index in std::mem::take(&mut alive) {
                let sample = self.sample(choices[index])?;
                samples[index].push(sample.p99_us);
                if self.is_within_goal(sample) {
                    alive.push(index);
                }
            }
        }
        alive.sort_unstable();
        let bounded = alive
            .into_iter()
            .map(|index| Winner { choice: choices[index], p99_bound_us: upper_bound(&samples[index]) });
        Ok(bounded.filter(|winner| winner.p99_bound_us <= self.goal_us()).collect())
    }

    /// A run that failed while the hypervisor or other processes held the CPUs says little about its setting, and is
    /// made once more.
    fn sample(&mut self, choice: Choice) -> Result<Sample> {
        let sample = self.probe.sample(choice)?;
        if sample.disturbed && !self.is_within_goal(sample) { self.probe.sample(choice) } else { Ok(sample) }
    }

    fn is_within_goal(&self, sample: Sample) -> bool {
        sample.kept_up && sample.p99_us <= self.goal_us()
    }

    fn goal_us(&self) -> f64 {
        self.limit_us * LIMIT_SHARE
    }
}

/// Returns the one-sided 95% bound on the mean, or the worst run if that is higher.
fn upper_bound(values: &[f64]) -> f64 {
    let runs = values.len() as f64;
    let factor = StudentsT::new(0.0, 1.0, runs - 1.0).map_or(f64::INFINITY, |student| student.inverse_cdf(0.95));
    (values.mean() + factor * values.std_dev() / runs.sqrt()).max(values.max())
}

/// Rounds down to two significant digits, which is as precise as the search is.
fn rounded_down(rate: f64) -> u64 {
    let rate = (rate as u64).max(1);
    rate - rate % 10_u64.pow(rate.ilog10().saturating_sub(1))
}

#[cfg(test)]
mod tests;
