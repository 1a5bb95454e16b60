//! `logwheel serve`: runs the broker until SIGTERM or Ctrl-C.

use std::{
    io::{self, Write},
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

use anyhow::Context;
use logwheel_broker::{Ending, Features, allowed_cpus, default_cpus, serve};
use signal_hook::{
    consts::{SIGINT, SIGTERM, SIGXFSZ},
    iterator::Signals,
};
use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    failure::{CommandResult, usage_error},
    node_config::NodeConfigArgs,
};

const MAX_EXECUTORS: usize = 256;
/// Tests set this variable to run the broker without the features that kernels after 6.1 have added.
const BASELINE_KERNEL: &str = "LOGWHEEL_TEST_BASELINE_KERNEL";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: NodeConfigArgs,
    /// The CPU of each executor; one may be repeated [default: every CPU that the process may use, within its CPU
    /// quota]
    #[arg(long, value_name = "CPUS", value_delimiter = ',')]
    cores: Vec<usize>,
    /// The form of the log lines on standard error.
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub fn execute(args: Args) -> CommandResult {
    start_logging(args.log_format);
    let cpus = cpus(args.cores)?;
    let (config, warnings) = args.config.read()?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    // A panic on one core must stop the whole broker. A release build aborts anyway, and this hook makes a debug build
    // do so.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::abort();
    }));
    // With a handler for SIGXFSZ, a file that hits `ulimit -f` is a failed write and not the end of the process.
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGXFSZ])?;
    let until_stop = move || while signals.forever().next() == Some(SIGXFSZ) {};
    // A failed write is ignored, so that the broker goes on if nobody reads its standard output.
    let ready = |address| drop(writeln!(io::stdout(), "listening on {address}"));
    let features = if std::env::var_os(BASELINE_KERNEL).is_some() { Features::Baseline } else { Features::Probed };
    match serve(config, &cpus, features, ready, until_stop)? {
        Ending::Stopped => Ok(ExitCode::SUCCESS),
        Ending::UnregisteredVoter => Err(restart_as_controller()).context("cannot go on as a voter that is no broker"),
    }
}

/// Replaces this process, which closes every client's connection. It returns only if that fails.
fn restart_as_controller() -> io::Error {
    tracing::warn!("this node goes on as a voter that is no broker: set process.roles=controller for its next start");
    let mut arguments = std::env::args_os();
    let name = arguments.next().unwrap_or_default();
    Command::new("/proc/self/exe").arg0(name).args(arguments).arg("--override=process.roles=controller").exec()
}

fn start_logging(format: LogFormat) {
    // openraft logs its every step, so it is silenced, and the broker logs the steps that matter.
    let filter = Targets::new().with_default(Level::INFO).with_target("openraft", LevelFilter::OFF);
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => log.finish().with(filter).init(),
        LogFormat::Json => log.json().flatten_event(true).finish().with(filter).init(),
    }
}

fn cpus(asked: Vec<usize>) -> anyhow::Result<Vec<usize>> {
    let allowed = allowed_cpus()?;
    if let Some(cpu) = asked.iter().find(|cpu| !allowed.contains(cpu)) {
        return Err(usage_error(format!("--cores names CPU {cpu}, and this process may use only {allowed:?}")));
    }
    if asked.len() > MAX_EXECUTORS {
        return Err(usage_error(format!("--cores takes at most {MAX_EXECUTORS} CPUs")));
    }
    Ok(if asked.is_empty() { default_cpus()? } else { asked })
}
