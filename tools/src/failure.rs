//! How a command ends badly: the message, and which exit status goes with it.

use std::{fmt, process::ExitCode};

/// What a command returns. Any error is failed work (status 1) unless it is a [`WrongCall`] (status 2).
pub type CommandResult = anyhow::Result<ExitCode>;

/// A mistake in the flags or in a config file.
#[derive(Debug)]
pub struct WrongCall(String);

pub fn wrong_call(cause: impl fmt::Display) -> anyhow::Error {
    WrongCall(format!("{cause:#}")).into()
}

impl fmt::Display for WrongCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for WrongCall {}

pub fn exit_code(result: CommandResult) -> ExitCode {
    result.unwrap_or_else(|error| {
        // A reader that left, as `head` does, has had all that it wanted.
        if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == std::io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        // A message may quote a file or a broker, and a terminal would obey their control characters.
        let lines: Vec<_> = format!("{error:#}").lines().map(logwheel_report::printable).collect();
        eprintln!("error: {}", lines.join("\n"));
        ExitCode::from(if error.is::<WrongCall>() { 2 } else { 1 })
    })
}
