//! `delayed MICROSECONDS`: one mock broker that holds up each produce request, until its standard input closes.

use std::{env, error::Error, io, time::Duration};

use logwheel_mock::{Cluster, Fault};

fn main() -> Result<(), Box<dyn Error>> {
    let delay = Duration::from_micros(env::args().nth(1).ok_or("give the delay in microseconds")?.parse()?);
    let cluster = Cluster::start(1, 1, move |_| Some(Fault::Delay(delay)));
    println!("listening on {}", cluster.address());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
