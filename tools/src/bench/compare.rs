//! `logwheel bench compare`.

use std::{
    io::{ErrorKind, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::bail;
use clap::ValueEnum;
use logwheel_report::{
    Metric, NamedReport,
    compare::{Comparison, Limit, Outcome, Question, Threshold},
};

use crate::{
    failure::{CommandResult, usage_error},
    output::warn,
};

#[derive(clap::Args)]
#[command(
    after_help = "With --fail-on-regression, --max or --min the exit status is 0 for a pass, 3 for a regression or a \
    figure beyond its limit, 4 when the runs cannot tell, and 5 when the reports are not comparable."
)]
pub struct Args {
    /// The base, then the reports to compare with it. Of a single report, its targets or else its configurations are
    /// compared.
    #[arg(required = true, value_name = "REPORT.json")]
    reports: Vec<PathBuf>,

    /// Fail if a gated metric is this much worse, such as 5%.
    ///
    /// Gates on records a second at saturation and on broker CPU per record at a fixed rate, where a latency that has
    /// clearly doubled fails too. --metric names others.
    #[arg(long, value_name = "PERCENT")]
    fail_on_regression: Option<Threshold>,

    /// Fail if a figure is above this at any point, such as p99=20ms. One report is enough.
    #[arg(long, value_name = "METRIC=VALUE", value_delimiter = ',', value_parser = Limit::maximum)]
    max: Vec<Limit>,

    /// Fail if a figure is below this at any point, such as throughput=50k.
    #[arg(long, value_name = "METRIC=VALUE", value_delimiter = ',', value_parser = Limit::minimum)]
    min: Vec<Limit>,

    /// What to compare: throughput, requests, consumed, broker-cpu, client-cpu, p50, p95, p99, p999, e2e-p50, e2e-p99,
    /// records-per-batch, transactions, commit-p50, commit-p99.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    metric: Vec<Metric>,

    /// The base within a single report: a target's name, or settings such as batch.size=16k [default: the first].
    #[arg(long, value_name = "SETTINGS", value_delimiter = ',')]
    baseline: Vec<String>,

    /// How to print the result.
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Markdown,
    Csv,
    Json,
}

pub fn execute(args: Args) -> CommandResult {
    let question =
        Question { metrics: args.metric, threshold: args.fail_on_regression, limits: [args.max, args.min].concat() };
    let comparison = match NamedReport::load_all(&args.reports).map_err(usage_error)?.as_slice() {
        [only] => Comparison::within(only, &args.baseline, &question).map_err(usage_error)?,
        several if args.baseline.is_empty() => Comparison::between(several, &question),
        _ => {
            return Err(usage_error(
                "--baseline picks the base within a single report. Of several, the first is the base",
            ));
        }
    };
    if comparison.outcome.is_none() && comparison.changes().next().is_none() {
        bail!("nothing to compare\n  {}", comparison.obstacles.join("\n  "));
    }

    let text = match args.format {
        Format::Table => comparison.to_table(),
        Format::Markdown => comparison.to_markdown(),
        Format::Json => comparison.to_json(),
        Format::Csv => {
            // CSV rows have no place for warnings and obstacles, so they go to standard error.
            comparison.warnings.iter().chain(&comparison.obstacles).for_each(warn);
            comparison.to_csv()
        }
    };
    // A reader that left early must not turn a regression into a pass.
    if let Err(error) = std::io::stdout().write_all(text.as_bytes())
        && error.kind() != ErrorKind::BrokenPipe
    {
        return Err(error.into());
    }
    Ok(ExitCode::from(match comparison.outcome {
        None | Some(Outcome::Pass) => 0,
        Some(Outcome::Regression) => 3,
        Some(Outcome::CannotTell) => 4,
        Some(Outcome::NotComparable) => 5,
    }))
}
