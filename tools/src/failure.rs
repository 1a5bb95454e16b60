//! How a command fails: its message, and the exit status that goes with it.

use std::{fmt, io, process::ExitCode};

use crate::output::notice;

/// What a command returns. An error gives status 1, unless it is a [`UsageError`], which gives status 2.
pub type CommandResult = anyhow::Result<ExitCode>;

/// A mistake in the flags or in a config file.
#[derive(Debug)]
pub struct UsageError(String);

pub fn usage_error(cause: impl fmt::Display) -> anyhow::Error {
    UsageError(format!("{cause:#}")).into()
}

impl fmt::Display for UsageError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

/// Returns whether the reader of the output has left, as `head` does. That is not a failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
}

fn report(error: &anyhow::Error) {
    notice(format_args!("error: {error:#}"));
}

/// Collects the failures of a command that goes on to its other topics, groups or files after one has failed.
#[derive(Default)]
pub struct Failures {
    any: bool,
}

impl Failures {
    pub fn note<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        if let Err(error) = &result
            && !is_closed_pipe(error)
        {
            report(error);
            self.any = true;
        }
        result.ok()
    }

    pub fn exit_code(self) -> ExitCode {
        ExitCode::from(u8::from(self.any))
    }
}

pub fn exit_code(result: CommandResult) -> ExitCode {
    result.unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        report(&error);
        ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
    })
}
