//! What the tools' output has in common.

use std::{
    fmt::{self, Write as _},
    io::{self, Write},
};

use logwheel_report::printable;

/// Prints a line on standard error, and ignores a failed write.
pub fn notice(message: impl fmt::Display) {
    // The message may quote a file or a broker, whose control characters a terminal would obey.
    let lines: String = message.to_string().lines().map(|line| printable(line) + "\n").collect();
    let _ = io::stderr().write_all(lines.as_bytes());
}

pub fn warn(message: impl fmt::Display) {
    notice(format_args!("warning: {message:#}"));
}

pub fn joined(items: impl IntoIterator<Item = impl fmt::Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Formats a number as Java prints a float or a double: `1024.0`, `2.0E7`.
pub fn java_number<N: Copy + Into<f64> + fmt::Debug + fmt::UpperExp>(number: N) -> String {
    let size = number.into().abs();
    if size == 0.0 || size.is_nan() || (1e-3..1e7).contains(&size) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}").replace("inf", "Infinity");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

/// Formats the table that `--print-metrics` prints.
pub fn metrics_table(group: &str, client_id: &str, metrics: &[(&str, f64)]) -> String {
    let label = |name| format!("{group}:{name}:{{client-id={client_id}}}");
    let width = metrics.iter().map(|(name, _)| label(name).chars().count()).max().unwrap_or(0);
    let mut table = format!("\n{:width$}   Value", "Metric Name");
    for (name, value) in metrics {
        let _ = write!(table, "\n{:width$} : {value:.3}", label(name));
    }
    table
}

/// Returns the ending of a noun for this many things.
pub fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// Prints a line on standard output for a command that has changes still to make, which a closed pipe must not prevent.
pub fn announce(line: impl fmt::Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
