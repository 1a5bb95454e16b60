//! `logwheel bench report`.

use std::{path::PathBuf, process::ExitCode};

use clap::ArgGroup;
use logwheel_report::{NamedReport, Report, points_csv, printable, render_page, series_csv, write_atomically};

use crate::{
    failure::{CommandResult, usage_error},
    output::notice,
};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("files").required(true).multiple(true))]
pub struct Args {
    /// Reports from `bench run`. Several are drawn as contenders in the same charts, and three or more as a trend.
    #[arg(required = true, value_name = "REPORT.json")]
    reports: Vec<PathBuf>,

    /// The page to write. It needs no other file, no network and no script.
    #[arg(long, value_name = "PAGE.html", group = "files")]
    out: Option<PathBuf>,

    /// Write a row for each point, with all its settings and figures.
    #[arg(long, value_name = "POINTS.csv", group = "files")]
    csv: Option<PathBuf>,

    /// Write a row for each second of each run.
    #[arg(long, value_name = "SERIES.csv", group = "files")]
    series_csv: Option<PathBuf>,
}

type Render = fn(&[NamedReport]) -> String;

pub fn execute(args: Args) -> CommandResult {
    let reports = NamedReport::load_all(&args.reports).map_err(usage_error)?;
    if args.out.as_ref().is_some_and(|out| out.extension() == Some("csv".as_ref())) {
        return Err(usage_error("--out is for the page. For CSV, give --csv or --series-csv"));
    }
    let all: [(&str, Option<PathBuf>, Render); 3] = [
        ("--out", args.out, render_page),
        ("--csv", args.csv, points_csv),
        ("--series-csv", args.series_csv, series_csv),
    ];
    let wanted: Vec<_> = all.into_iter().filter_map(|(flag, path, render)| Some((flag, path?, render))).collect();
    for (index, (flag, path, _)) in wanted.iter().enumerate() {
        let name = printable(&path.to_string_lossy());
        // Without this check, `--out *.json` would put the page in the place of the first report.
        if path.is_file() && (path.extension() == Some("json".as_ref()) || Report::load(path).is_ok()) {
            return Err(usage_error(format!("{flag} {name} would overwrite a report. Name another file")));
        }
        if wanted[..index].iter().any(|(_, earlier, _)| earlier == path) {
            return Err(usage_error(format!("{name} is named twice. Give each flag a file of its own")));
        }
    }
    for (_, path, render) in wanted {
        write_atomically(&path, render(&reports).as_bytes())?;
        notice(format_args!("wrote {}", printable(&path.to_string_lossy())));
    }
    Ok(ExitCode::SUCCESS)
}
