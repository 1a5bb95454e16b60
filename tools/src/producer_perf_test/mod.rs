//! `logwheel producer-perf-test`: Kafka's tool of that name, on the native producer.

mod figures;
mod flags;
mod pump;
mod records;

use std::{
    io::{self, Write},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Result, ensure};
pub use flags::Args;
use logwheel_load::{Clock, LoadError, Nanos, Poller, Producer, Tally};
use signal_hook::consts::{SIGINT, SIGTERM};

use self::{
    figures::{metrics_table, summary_line},
    pump::Pump,
};
use crate::failure::{CommandResult, wrong_call};

pub fn execute(args: &Args) -> CommandResult {
    let (properties, endpoint) = args.check().and_then(|()| args.client()).map_err(wrong_call)?;
    let config = &properties.producer;
    let (pool, records_read) = records::value_pool(args, config).map_err(wrong_call)?;
    if let Some(path) = &args.payload_file {
        let path = std::path::absolute(path)?;
        writeln!(io::stdout(), "Reading payloads from: {}\nNumber of records read: {records_read}", path.display())?;
    }

    let (poller, clock) = (Poller::new()?, Clock::start());
    let producer = Producer::connect(&endpoint, &args.topic, config, &poller, clock, args.random_seed as u64)
        .map_err(|error| if matches!(error, LoadError::Invalid(_)) { wrong_call(error) } else { error.into() })?;
    // Up to here there is nothing to print, and a signal just ends the process.
    let interrupted = Arc::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
    }
    if args.warmup_records > 0 {
        let notice = "Steady state results will print after the complete test summary.";
        writeln!(io::stdout(), "Warmup first {} records. {notice}", args.warmup_records)?;
    }
    let mut pump = Pump::new(args, producer, pool.as_ref(), clock);
    let ran = pump.run(&poller, config.delivery_timeout, &interrupted);
    let end = clock.now();
    pump.figures.close_window();
    let printed = print_summary(&pump, end, args.print_metrics.then_some(&endpoint.client_id));
    // A reader that left early must not hide failed sends.
    judge(&pump.figures.total, args.num_records, ran)?;
    printed?;
    Ok(ExitCode::SUCCESS)
}

fn print_summary(pump: &Pump<'_>, end: Nanos, metrics_of: Option<&String>) -> io::Result<()> {
    let (figures, mut out) = (&pump.figures, io::stdout());
    writeln!(out, "{}", summary_line(&figures.total, "records", end - pump.start))?;
    if let Some(since) = figures.steady_since {
        writeln!(out, "{}", summary_line(&figures.steady, "steady state records", end.saturating_sub(since)))?;
    }
    metrics_of.map_or(Ok(()), |client_id| writeln!(out, "{}", metrics_table(&figures.total, client_id)))
}

fn judge(total: &Tally, asked_for: u64, ran: Result<()>) -> Result<()> {
    let failures: String = total.errors.iter().map(|(name, count)| format!("\n  {name}: {count}")).collect();
    let shortfall = format!("{} of {asked_for} records were not acknowledged{failures}", asked_for - total.records);
    match ran {
        Ok(()) => ensure!(failures.is_empty(), shortfall),
        Err(error) if failures.is_empty() && error.is::<io::Error>() => return Err(error),
        Err(error) => anyhow::bail!("{error:#}\n  {shortfall}"),
    }
    Ok(())
}
