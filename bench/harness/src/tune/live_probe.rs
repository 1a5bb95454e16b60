//! Makes the runs that a search asks for against a real broker, and keeps their results for the advice.

use std::time::Duration;

use anyhow::Result;
use logwheel_report::{Labels, Measurement, Params, Point};

use super::{
    cost::Cost,
    reasons,
    search::{Choice, Probe, Sample},
};
use crate::{plan::Trial, session::Session, setup::Setup};

pub struct LiveProbe<'a, 's> {
    pub session: &'a mut Session<'s>,
    pub candidates: &'a [Trial],
    pub labels: Labels,
    /// Every run at a fixed rate.
    pub tried: Vec<Point>,
}

impl LiveProbe<'_, '_> {
    pub fn trial(&self, candidate: usize, rate: Option<u64>) -> Trial {
        let mut trial = self.candidates[candidate].clone();
        trial.setup.rate = rate;
        trial
    }

    pub fn index_of(&mut self, trial: &Trial) -> usize {
        let point = self.session.point(trial);
        self.tried.iter().position(|known| known.params == point.params).unwrap_or_else(|| {
            self.tried.push(point);
            self.tried.len() - 1
        })
    }

    fn measure(&mut self, trial: &Trial) -> Result<Sample> {
        let index = self.index_of(trial);
        let point = &mut self.tried[index];
        let run = self.session.measure(trial, point.runs.len() as u32, &self.labels, None)?;
        let sample = sample_of(&point.params, &run.measurement);
        point.push_run(run);
        Ok(sample)
    }

    /// Makes sure that the settings next to the chosen one have run, so that the advice can say what they change.
    pub fn try_neighbours(&mut self, chosen: &Trial) -> Result<()> {
        self.begin("trying a larger batch.size and a longer linger.ms");
        self.labels.varying = ["batch.size", "linger.ms"].map(String::from).into();
        let larger = |size_of: fn(&Setup) -> u64| {
            self.candidates
                .iter()
                .map(|trial| size_of(&trial.setup))
                .filter(|size| *size > size_of(&chosen.setup))
                .min()
        };
        let mut neighbours = [chosen.clone(), chosen.clone()];
        let producer = &chosen.setup.producer;
        let batch_size = larger(|setup| setup.producer.batch_size as u64);
        neighbours[0].setup.producer.batch_size =
            batch_size.map_or(4 * producer.batch_size.max(1024), |size| size as usize);
        let linger = larger(|setup| setup.producer.linger.as_millis() as u64).map(Duration::from_millis);
        neighbours[1].setup.producer.linger = linger.unwrap_or((2 * producer.linger).max(Duration::from_millis(1)));
        for trial in neighbours.iter().filter(|trial| can_run(&trial.setup)) {
            let index = self.index_of(trial);
            if self.tried[index].runs.is_empty() {
                self.measure(trial)?;
            }
        }
        Ok(())
    }
}

/// A batch larger than a request might be larger than the broker takes.
fn can_run(setup: &Setup) -> bool {
    let producer = &setup.producer;
    setup.check().is_ok()
        && producer.batch_size <= producer.max_request_size
        && producer.linger < producer.delivery_timeout / 2
}

impl Probe for LiveProbe<'_, '_> {
    fn peak_rate(&mut self, candidate: usize) -> Result<u64> {
        let run = self.session.measure(&self.trial(candidate, None), 0, &self.labels, None)?;
        Ok(run.measurement.records_per_sec as u64)
    }

    fn sample(&mut self, choice: Choice) -> Result<Sample> {
        self.measure(&self.trial(choice.candidate, Some(choice.rate)))
    }

    fn begin(&mut self, phase: &str) {
        self.session.progress().phase(phase);
    }
}

fn sample_of(params: &Params, run: &Measurement) -> Sample {
    let is_warned_of = |code: &str| run.warnings.iter().any(|warning| warning.code == code);
    Sample {
        p99_us: reasons::p99_us(run).unwrap_or(f64::INFINITY),
        kept_up: reasons::kept_up(run),
        disturbed: is_warned_of("cpu_stolen") || is_warned_of("machine_busy"),
        cost: Cost::of(params, run),
    }
}
