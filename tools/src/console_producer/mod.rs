//! `logwheel console-producer`: Kafka's tool of that name, on the native producer.

mod courier;
mod flags;
mod lines;

use std::{
    io::{self, BufRead, BufReader, IsTerminal, Read, Write},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
pub use flags::Args;

use self::{courier::Courier, lines::LineFormat};
use crate::{
    client::Cluster,
    failure::{CommandResult, wrong_call},
    output::warn,
};

const READ_BYTES: usize = 1 << 20;
const TOO_LONG: &str = "it does not fit in a request: raise max.request.size with --command-property";

pub fn execute(args: &Args) -> CommandResult {
    let (format, (properties, endpoint)) =
        (args.line_format().map_err(wrong_call)?, args.client().map_err(wrong_call)?);
    if Cluster::connect(endpoint.clone())?.partition_count(&args.topic)?.is_none() {
        warn(format_args!("topic '{}' does not exist, so the broker is asked to create it", args.topic));
    }
    let mut courier = Courier::connect(&endpoint, &args.topic, &properties.producer)?;
    let sent = send_lines(&mut courier, &format, properties.producer.max_request_size, args.sync);
    // The lines before a bad one are still owed.
    courier.deliver()?;
    sent.map(|()| ExitCode::SUCCESS)
}

fn send_lines(courier: &mut Courier, format: &LineFormat, longest_line: usize, one_by_one: bool) -> Result<()> {
    let (mut input, mut bytes) = (BufReader::with_capacity(READ_BYTES, io::stdin()), Vec::new());
    let is_typed = io::stdin().is_terminal() && io::stdout().is_terminal();
    for number in 1_u64.. {
        // The next read may block, and nothing is to wait for that.
        if one_by_one || !input.buffer().contains(&b'\n') {
            courier.deliver()?;
        }
        if is_typed {
            io::stdout().write_all(b">").and_then(|()| io::stdout().flush())?;
        }
        bytes.clear();
        if input.by_ref().take(longest_line as u64).read_until(b'\n', &mut bytes).context("cannot read the input")? == 0
        {
            break;
        }
        let send = |courier: &mut Courier| {
            ensure!(bytes.len() < longest_line, TOO_LONG);
            let line = bytes.strip_suffix(b"\n").map_or(&bytes[..], |line| line.strip_suffix(b"\r").unwrap_or(line));
            courier.take(&format.parse(line)?)
        };
        send(courier).with_context(|| format!("stopped at line {number}"))?;
    }
    Ok(())
}
