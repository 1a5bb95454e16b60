//! How often the gate is right on a noisy machine. docs/reports.md has the table that the ignored test prints.

use logwheel_report::compare::{Comparison, Outcome, Question};

use crate::synthetic::*;

/// Percentages of comparisons, gated at 10%.
#[derive(Debug)]
struct Rates {
    passed: usize,
    regressed: usize,
}

fn machine(spread: f64) -> Machine {
    Machine { spread, disturbed_share: 0.05, drift: 0.1, with_latency: false, ..Machine::quiet() }
}

fn gate(machine: &mut Machine, cost: f64, pairs: u32) -> Comparison {
    let report = machine.run(&[("old", 1.0), ("new", cost)], &[fixed_rate()], pairs);
    let question = Question { threshold: Some("10%".parse().unwrap()), ..Question::default() };
    Comparison::within(&named("report", report), &[], &question).unwrap()
}

fn rates(spread: f64, pairs: u32, cost: f64, trials: usize) -> Rates {
    let mut machine = machine(spread);
    let outcomes: Vec<_> = (0..trials).map(|_| gate(&mut machine, cost, pairs).outcome).collect();
    let percent =
        |wanted| (100 * outcomes.iter().filter(|outcome| **outcome == Some(wanted)).count() + trials / 2) / trials;
    Rates { passed: percent(Outcome::Pass), regressed: percent(Outcome::Regression) }
}

#[test]
fn a_build_passes_against_itself_given_enough_pairs_for_the_noise() {
    for (spread, pairs) in [(0.03, 6), (0.05, 10), (0.06, 12), (0.1, 30)] {
        let rates = rates(spread, pairs, 1.0, 200);
        assert!(rates.passed >= 80, "{pairs} pairs at {spread}: {rates:?}");
    }
}

#[test]
fn too_few_pairs_for_the_noise_raise_no_more_false_alarms() {
    for (spread, pairs) in [(0.03, 6), (0.1, 6), (0.1, 12)] {
        let rates = rates(spread, pairs, 1.0, 200);
        assert!(rates.regressed <= 5, "{pairs} pairs at {spread}: {rates:?}");
    }
}

#[test]
fn a_slowdown_of_a_quarter_is_caught() {
    for (spread, pairs) in [(0.03, 6), (0.07, 6), (0.1, 8), (0.1, 12)] {
        let rates = rates(spread, pairs, 1.25, 200);
        assert!(rates.regressed >= 80 && rates.passed <= 1, "{pairs} pairs at {spread}: {rates:?}");
    }
}

#[test]
fn a_slowdown_right_at_the_limit_passes_about_one_time_in_twenty() {
    let rates = rates(0.05, 10, 1.1, 400);
    assert!((2..=8).contains(&rates.passed), "{rates:?}");
}

#[test]
fn the_advised_repeats_mostly_settle_the_question() {
    let mut machine = machine(0.08);
    let advice: Vec<_> = (0..100).filter_map(|_| gate(&mut machine, 1.0, 6).changes().next()?.repeats_needed).collect();
    let passed = advice
        .iter()
        .filter(|&&repeats| gate(&mut machine, 1.0, repeats as u32).outcome == Some(Outcome::Pass))
        .count();
    assert!(advice.len() > 20 && passed * 10 >= advice.len() * 7, "{passed} of {}", advice.len());
}

#[test]
#[ignore = "prints a table for the manual"]
fn print_the_rates() {
    for spread in [0.03, 0.05, 0.07, 0.1] {
        let cells = [6, 12, 30].map(|pairs| {
            let same = rates(spread, pairs, 1.0, 1000);
            let slower = rates(spread, pairs, 1.25, 1000);
            format!("{} / {} / {}", same.passed, same.regressed, slower.regressed)
        });
        println!("| {:.0}% | {} |", spread * 100.0, cells.join(" | "));
    }
}

/// Returns how many of 100 comparisons passed and how many regressed. The tail of any run varies about threefold, and
/// that of the new side is higher by `factor`.
fn with_noisy_tails(factor: f64, pairs: u32) -> [usize; 2] {
    let mut machine = Machine::quiet();
    let random = std::cell::RefCell::new(fastrand::Rng::with_seed(2));
    let mut outcome = || {
        let mut report = machine.run(&[("old", 1.0), ("new", 1.0)], &[fixed_rate()], pairs);
        for (point, factor) in report.points.iter_mut().zip([1.0, factor]) {
            for run in &mut point.runs {
                let latency = run.measurement.ack_latency_us.as_mut().unwrap();
                latency.p99 = (latency.p99 as f64 * factor * 3_f64.powf(random.borrow_mut().f64())) as u64;
            }
        }
        let question = Question { threshold: Some("10%".parse().unwrap()), ..Question::default() };
        Comparison::within(&named("report", report), &[], &question).unwrap().outcome
    };
    let outcomes: Vec<_> = (0..100).map(|_| outcome()).collect();
    [Outcome::Pass, Outcome::Regression]
        .map(|wanted| outcomes.iter().filter(|outcome| **outcome == Some(wanted)).count())
}

#[test]
fn the_usual_gate_fails_a_broker_that_stalls_and_passes_a_noisy_tail() {
    for pairs in [3, 6, 20] {
        let [passed, regressed] = with_noisy_tails(1.0, pairs);
        assert!(passed >= 95 && regressed <= 2, "{pairs} pairs: {passed} and {regressed}");
        let [passed, regressed] = with_noisy_tails(50.0, pairs);
        assert!(passed == 0 && regressed >= 95, "{pairs} pairs: {passed} and {regressed}");
    }
}
