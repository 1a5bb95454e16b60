//! `logwheel bench tune`: find producer settings that meet a latency limit.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::bail;
use logwheel_harness::{
    Rig, report_path,
    tune::{Tuning, Verdict},
    units,
};

use super::{
    flags::Flags,
    progress::{SPINNER, in_session},
};
use crate::{
    failure::{CommandResult, wrong_call},
    output::{notice, warn},
};

#[derive(clap::Args)]
#[command(
    after_help = "With --rate, finds the cheapest setting at that rate; without, the highest rate. It chooses among \
                  --batch-size, --linger-ms, --partitions and --compression. Its own defaults are --batch-size \
                  16k,64k,256k, lingers under the limit, --arrivals poisson, --duration 2s and --warmup 500ms."
)]
pub struct Args {
    /// The limit on the 99th percentile of latency: to the ack, or end to end with --consumers
    #[arg(long, value_name = "TIME", value_parser = units::time)]
    p99: Duration,
    #[command(flatten)]
    flags: Flags,
}

pub fn execute(args: Args) -> CommandResult {
    let (tuning, rig, out) = prepare(&args).map_err(wrong_call)?;
    tuning.plan.notes.iter().for_each(warn);
    if args.flags.dry_run {
        writeln!(io::stdout(), "{}\n{}", tuning.summary(&rig), tuning.plan.listing(&rig))?;
        return Ok(ExitCode::SUCCESS);
    }
    notice(tuning.summary(&rig));
    let (_, verdict) = in_session(&tuning.plan, &rig, &out, Some(SPINNER), |session| tuning.search(session))?;
    match verdict? {
        Verdict::Advice(properties) => write!(io::stdout(), "{properties}")?,
        Verdict::NothingMeets(why) => bail!(why),
    }
    Ok(ExitCode::SUCCESS)
}

fn prepare(Args { p99, flags }: &Args) -> anyhow::Result<(Tuning, Rig, PathBuf)> {
    let rig = flags.rig(None)?;
    let tuning = Tuning::new(flags.request()?, &rig, *p99)?;
    Ok((tuning, rig, report_path(flags.out.as_deref())?))
}
