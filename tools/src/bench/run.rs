//! `logwheel bench run`: measure a grid of settings.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use logwheel_harness::{Plan, Request, Rig, Scenario, report_path};
use logwheel_report::{Report, findings, paragraph, render_tables};

use super::{flags::Flags, progress::in_session};
use crate::{
    failure::{CommandResult, wrong_call},
    output::{notice, warn},
};

#[derive(clap::Args)]
pub struct Args {
    /// A built-in scenario (see `bench list`), a scenario file or an OpenMessaging workload file. With neither it
    /// nor a workload flag, the default sweep runs
    #[arg(value_name = "SCENARIO|FILE")]
    scenario: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub fn execute(args: Args) -> CommandResult {
    let (plan, rig, out) = prepare(&args).map_err(wrong_call)?;
    plan.notes.iter().for_each(warn);
    if args.flags.dry_run {
        writeln!(io::stdout(), "{}\n{}", plan.summary(&rig), plan.listing(&rig))?;
        return Ok(ExitCode::SUCCESS);
    }
    notice(plan.summary(&rig));
    let (report, ending) = in_session(&plan, &rig, &out, None, |session| session.carry_out(&plan))?;
    // What was measured before a failure is worth showing, and a reader that left must not hide the failure.
    let printed = print(&report);
    ending?;
    printed?;
    Ok(ExitCode::SUCCESS)
}

fn prepare(Args { scenario, flags }: &Args) -> anyhow::Result<(Plan, Rig, PathBuf)> {
    let scenario = scenario.as_deref().map(Scenario::find).transpose()?;
    let rig = flags.rig(scenario.as_ref())?;
    let plan = Plan::new(Request { scenario, ..flags.request()? }, &rig)?;
    Ok((plan, rig, report_path(flags.out.as_deref())?))
}

fn print(report: &Report) -> io::Result<()> {
    if report.points.is_empty() {
        return Ok(());
    }
    let findings: String = findings(report).iter().map(|finding| paragraph("- ", finding)).collect();
    write!(io::stdout(), "{}\nFindings\n{findings}", render_tables(report))
}
