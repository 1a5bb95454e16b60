//! These helpers read the metrics of a broker that was started with [`METRICS`].

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use super::{Broker, TEST_TIMEOUT, wait_until};

pub const METRICS: &str = "metrics.listen=127.0.0.1:0";

/// A node's `metrics.listen`.
pub struct Monitored {
    pub address: String,
}

impl Broker {
    pub fn monitored(&self) -> Monitored {
        Monitored::from_log(|| self.log())
    }

    pub fn metric(&self, selector: &str) -> f64 {
        self.monitored().metric(selector)
    }
}

impl Monitored {
    pub fn from_log(log: impl Fn() -> String) -> Self {
        let mut address = None;
        wait_until(|| {
            let log = log();
            address =
                log.rsplit_once("metrics on http://").and_then(|(_, rest)| Some(rest.split_once('/')?.0.to_owned()));
            address.is_some()
        });
        Self { address: address.unwrap() }
    }

    /// Sends a request, and leaves its reply unread.
    pub fn request(&self, method: &str, path: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        stream.write_all(format!("{method} {path} HTTP/1.1\r\nHost: {}\r\n\r\n", self.address).as_bytes()).unwrap();
        stream
    }

    /// Returns the reply's head and body.
    pub fn http(&self, method: &str, path: &str) -> (String, String) {
        let mut reply = String::new();
        self.request(method, path).read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.to_owned(), body.to_owned())
    }

    pub fn status(&self, path: &str) -> u16 {
        self.http("GET", path).0.split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub fn page(&self) -> String {
        self.http("GET", "/metrics").1
    }

    #[track_caller]
    pub fn metric(&self, selector: &str) -> f64 {
        self.find_metric(selector).unwrap_or_else(|| panic!("no {selector}:\n{}", self.page()))
    }

    /// Returns the sum of the samples that have this name and every label that follows it, as in `name path=splice`.
    pub fn find_metric(&self, selector: &str) -> Option<f64> {
        let mut words = selector.split(' ');
        let name = words.next();
        let labels = Vec::from_iter(words);
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let series = series.replace('"', "");
            let parts: Vec<_> = series.split(['{', ',', '}']).collect();
            let is_selected = Some(parts[0]) == name && labels.iter().all(|label| parts.contains(label));
            is_selected.then(|| value.parse::<f64>().unwrap())
        };
        self.page().lines().filter_map(value).reduce(|sum, value| sum + value)
    }
}
