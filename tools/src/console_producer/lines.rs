//! Splits a line into headers, a key and a value. The line need not be text.

use anyhow::{Context, Result, bail, ensure};
use logwheel_client::headers;
use regex::bytes::Regex;

use crate::common::Options;

pub struct LineFormat {
    /// `headers_end` and `key_end` are `None` if lines have no such part.
    headers_end: Option<Separator>,
    key_end: Option<Separator>,
    between_headers: Regex,
    header_key_end: Separator,
    null_marker: Option<String>,
    ignores_errors: bool,
}

pub struct Line<'a> {
    /// The headers in their wire format.
    pub headers: Option<Vec<u8>>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

struct Separator {
    property: &'static str,
    text: String,
}

impl Separator {
    fn read(options: &mut Options, property: &'static str, default: &str) -> Result<Self> {
        let text = options.text(property, default);
        ensure!(!text.is_empty(), "{property} is empty");
        Ok(Self { property, text })
    }
}

impl LineFormat {
    pub fn new(mut options: Options) -> Result<Self> {
        let headers_end = Separator::read(&mut options, "headers.delimiter", "\t")?;
        let key_end = Separator::read(&mut options, "key.separator", "\t")?;
        let between_headers = Regex::new(&options.text("headers.separator", ",")).ok();
        let format = Self {
            headers_end: options.switch("parse.headers", false)?.then_some(headers_end),
            key_end: options.switch("parse.key", false)?.then_some(key_end),
            between_headers: (between_headers.filter(|regex| !regex.is_match(b"")))
                .context("headers.separator must be a regular expression that matches something; for | write '\\|'")?,
            header_key_end: Separator::read(&mut options, "headers.key.separator", ":")?,
            null_marker: options.take("null.marker"),
            ignores_errors: options.switch("ignore.error", false)?,
        };
        options.warn_of_the_rest();
        Ok(format)
    }

    pub fn parse<'a>(&self, mut rest: &'a [u8]) -> Result<Line<'a>> {
        let headers = self.cut(&mut rest, self.headers_end.as_ref())?.and_then(|part| self.unless_null(part));
        let headers = headers.map(|part| self.headers(part)).transpose()?;
        let key = self.cut(&mut rest, self.key_end.as_ref())?.and_then(|part| self.unless_null(part));
        Ok(Line { headers, key, value: self.unless_null(rest) })
    }

    fn headers(&self, part: &[u8]) -> Result<Vec<u8>> {
        let mut list = Vec::new();
        for mut pair in self.between_headers.split(part).filter(|pair| !pair.is_empty()) {
            let (key, value) = match self.cut(&mut pair, Some(&self.header_key_end))? {
                Some(key) => (key, self.unless_null(pair)),
                None => (pair, None),
            };
            ensure!(str::from_utf8(key).is_ok(), "a header's key is not UTF-8");
            list.push((self.unless_null(key).context("a header's key is the null.marker")?, value));
        }
        Ok(headers::encode(&list))
    }

    /// Takes what comes before the separator, and leaves what follows it.
    fn cut<'a>(&self, rest: &mut &'a [u8], separator: Option<&Separator>) -> Result<Option<&'a [u8]>> {
        let Some(Separator { property, text }) = separator else { return Ok(None) };
        match rest.windows(text.len()).position(|window| window == text.as_bytes()) {
            Some(end) => Ok(rest.split_off(..end + text.len()).map(|part| &part[..end])),
            None if self.ignores_errors => Ok(None),
            None => bail!("it has no {property}, which is {text:?}"),
        }
    }

    fn unless_null<'a>(&self, part: &'a [u8]) -> Option<&'a [u8]> {
        self.null_marker.as_ref().is_none_or(|marker| marker.as_bytes() != part).then_some(part)
    }
}
