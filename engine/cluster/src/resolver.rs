//! Looks up the host names of other nodes, and keeps each host's last addresses for when the name service fails.
//!
//! Each look-up has a thread of its own, and a host has one at a time, so a look-up that hangs holds up nothing else.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    pin::pin,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use futures_util::future::select;
use tokio::sync::watch;

use crate::image::Address;

/// A host may have moved, so its last addresses are used only if a look-up fails or has taken this long.
const FRESH_ANSWER_TIMEOUT: Duration = Duration::from_millis(100);

static RESOLVER: Resolver = Resolver::new(ask_the_system);

struct Resolver {
    look_up: fn(&str) -> io::Result<Vec<IpAddr>>,
    hosts: Mutex<BTreeMap<String, watch::Sender<Host>>>,
}

#[derive(Default)]
struct Host {
    /// The last look-up that succeeded found these.
    addresses: Vec<IpAddr>,
    /// This is set if the last look-up failed.
    error: Option<String>,
    looking_since: Option<Instant>,
}

/// Returns at least one address. `sleep` is the timer of the caller's runtime.
pub async fn resolve<S: Future>(address: &Address, sleep: impl FnOnce(Duration) -> S) -> io::Result<Vec<SocketAddr>> {
    RESOLVER.resolve(address, sleep).await
}

/// Looks a host up before it is needed, since the name service may be down by then.
pub(crate) fn look_up_ahead(address: &Address) {
    if address.host.parse::<IpAddr>().is_err() {
        RESOLVER.start_look_up(&address.host);
    }
}

fn ask_the_system(host: &str) -> io::Result<Vec<IpAddr>> {
    Ok((host, 0).to_socket_addrs()?.map(|found| found.ip()).collect())
}

impl Resolver {
    const fn new(look_up: fn(&str) -> io::Result<Vec<IpAddr>>) -> Self {
        Self { look_up, hosts: Mutex::new(BTreeMap::new()) }
    }

    async fn resolve<S: Future>(
        &self,
        address: &Address,
        sleep: impl FnOnce(Duration) -> S,
    ) -> io::Result<Vec<SocketAddr>> {
        if let Ok(ip) = address.host.parse() {
            return Ok(vec![SocketAddr::new(ip, address.port)]);
        }
        let mut host = self.start_look_up(&address.host);
        let wait = host.borrow().remaining_wait();
        let finished = async { drop(host.wait_for(|host| host.looking_since.is_none()).await) };
        match wait {
            Some(wait) => drop(select(pin!(finished), pin!(sleep(wait))).await),
            None => finished.await,
        }
        let host = host.borrow();
        if host.addresses.is_empty() {
            return Err(io::Error::other(host.error.clone().unwrap_or_default()));
        }
        Ok(host.addresses.iter().map(|ip| SocketAddr::new(*ip, address.port)).collect())
    }

    fn start_look_up(&self, name: &str) -> watch::Receiver<Host> {
        let host = self.hosts.lock().unwrap().entry(name.to_owned()).or_default().clone();
        if host.send_if_modified(Host::begin_look_up) {
            let look_up = self.look_up;
            let work = {
                let host = host.clone();
                let name = name.to_owned();
                move || finish_look_up(&host, &name, look_up(&name))
            };
            if let Err(error) = thread::Builder::new().name("resolver".to_owned()).spawn(work) {
                finish_look_up(&host, name, Err(error));
            }
        }
        host.subscribe()
    }
}

impl Host {
    /// Returns false if a look-up is running already.
    fn begin_look_up(&mut self) -> bool {
        let is_idle = self.looking_since.is_none();
        self.looking_since.get_or_insert_with(Instant::now);
        is_idle
    }

    /// Returns `None` if there is no address to fall back on.
    fn remaining_wait(&self) -> Option<Duration> {
        let waited = self.looking_since.map_or(Duration::MAX, |since| since.elapsed());
        (!self.addresses.is_empty()).then(|| FRESH_ANSWER_TIMEOUT.saturating_sub(waited))
    }
}

fn finish_look_up(host: &watch::Sender<Host>, name: &str, found: io::Result<Vec<IpAddr>>) {
    if let Err(error) = &found
        && host.borrow().error.is_none()
    {
        tracing::warn!(host = name, %error, "cannot look up a host, so its last addresses are used if it had any");
    }
    host.send_modify(|host| {
        host.looking_since = None;
        host.error = found.as_ref().err().map(ToString::to_string);
        if let Ok(addresses) = found {
            host.addresses = addresses;
        }
    });
}

#[cfg(test)]
mod tests {
    use std::{
        future::pending,
        sync::atomic::{AtomicU8, Ordering},
    };

    use super::*;

    fn resolve<S: Future>(resolver: &Resolver, host: &str, sleep: impl FnOnce(Duration) -> S) -> io::Result<String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Ok(runtime.block_on(resolver.resolve(&Address { host: host.to_owned(), port: 9 }, sleep))?[0].to_string())
    }

    #[test]
    fn a_host_keeps_its_last_address_through_an_outage_and_then_takes_its_new_one() {
        static LOOK_UPS: AtomicU8 = AtomicU8::new(0);
        let resolver = Resolver::new(|_| match LOOK_UPS.fetch_add(1, Ordering::SeqCst) {
            0 | 2 => Err(io::Error::other("no name service")),
            number => Ok(vec![[127, 0, 0, number].into()]),
        });
        let next = || resolve(&resolver, "a", |_| pending::<()>());
        assert_eq!(next().unwrap_err().to_string(), "no name service");
        assert_eq!([(); 3].map(|()| next().unwrap()), ["127.0.0.1:9", "127.0.0.1:9", "127.0.0.3:9"]);
    }

    #[test]
    fn a_look_up_that_hangs_is_not_repeated_and_holds_up_neither_its_host_nor_another() {
        static LOOK_UPS_OF_A: AtomicU8 = AtomicU8::new(0);
        let resolver = Resolver::new(|host| {
            if host == "a" && LOOK_UPS_OF_A.fetch_add(1, Ordering::SeqCst) > 0 {
                loop {
                    thread::park();
                }
            }
            Ok(vec![[127, 0, 0, 1].into()])
        });
        for host in ["a", "a", "a", "a", "b"] {
            assert_eq!(resolve(&resolver, host, tokio::time::sleep).unwrap(), "127.0.0.1:9");
        }
        assert!(LOOK_UPS_OF_A.load(Ordering::SeqCst) <= 2);
    }
}
