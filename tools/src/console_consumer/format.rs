//! A record as Kafka's DefaultMessageFormatter prints it.

use std::io::Write;

use anyhow::{Context, Result, anyhow, bail};
use logwheel_client::{ConsumedRecord, Timestamp, headers};

use crate::{common::Options, output::java_number};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Column {
    Timestamp,
    Partition,
    Offset,
    Delivery,
    Epoch,
    Headers,
    Key,
    Value,
}

const COLUMNS: [(&str, Column); 8] = [
    ("print.timestamp", Column::Timestamp),
    ("print.partition", Column::Partition),
    ("print.offset", Column::Offset),
    ("print.delivery", Column::Delivery),
    ("print.epoch", Column::Epoch),
    ("print.headers", Column::Headers),
    ("print.key", Column::Key),
    ("print.value", Column::Value),
];

/// Turns a number's bytes into text. With `None`, bytes are printed as they are.
type Deserializer = Option<fn(&[u8]) -> Result<String>>;

pub struct Format {
    columns: Vec<Column>,
    between_columns: String,
    between_headers: String,
    line_end: String,
    null: String,
    keys: Deserializer,
    values: Deserializer,
    header_values: Deserializer,
}

impl Format {
    pub fn new(mut options: Options) -> Result<Self> {
        let mut columns = Vec::new();
        for (property, column) in COLUMNS {
            if options.switch(property, column == Column::Value)? {
                columns.push(column);
            }
        }
        let format = Self {
            columns,
            between_columns: options.text("key.separator", "\t"),
            between_headers: options.text("headers.separator", ","),
            line_end: options.text("line.separator", "\n"),
            null: options.text("null.literal", "null"),
            keys: deserializer(&mut options, "key.deserializer")?,
            values: deserializer(&mut options, "value.deserializer")?,
            header_values: deserializer(&mut options, "headers.deserializer")?,
        };
        options.warn_of_the_rest();
        Ok(format)
    }

    pub fn write(&self, record: &ConsumedRecord<'_>, out: &mut Vec<u8>) -> Result<()> {
        for (column, place) in self.columns.iter().zip(1..) {
            match column {
                Column::Timestamp => match record.timestamp {
                    Some(Timestamp::CreateTime(ms)) => write!(out, "CreateTime:{ms}")?,
                    Some(Timestamp::LogAppendTime(ms)) => write!(out, "LogAppendTime:{ms}")?,
                    None => out.extend(b"NO_TIMESTAMP"),
                },
                Column::Partition => write!(out, "Partition:{}", record.partition)?,
                Column::Offset => write!(out, "Offset:{}", record.offset)?,
                Column::Delivery => out.extend(b"Delivery:NOT_PRESENT"),
                Column::Epoch => out.extend(b"Epoch:NOT_PRESENT"),
                Column::Headers => self.write_headers(record, out).context("a header")?,
                Column::Key => self.write_bytes(record.key, self.keys, out).context("its key")?,
                Column::Value => self.write_bytes(record.value, self.values, out).context("its value")?,
            }
            out.extend(if place == self.columns.len() { &self.line_end } else { &self.between_columns }.as_bytes());
        }
        Ok(())
    }

    fn write_headers(&self, record: &ConsumedRecord<'_>, out: &mut Vec<u8>) -> Result<()> {
        let headers: Vec<_> = headers::decode(record.headers).collect();
        if headers.is_empty() {
            out.extend(b"NO_HEADERS");
        }
        for (place, (key, value)) in headers.into_iter().enumerate() {
            out.extend(if place == 0 { "" } else { &self.between_headers }.as_bytes());
            out.extend(key.iter().chain(b":"));
            self.write_bytes(value, self.header_values, out)?;
        }
        Ok(())
    }

    fn write_bytes(&self, bytes: Option<&[u8]>, deserializer: Deserializer, out: &mut Vec<u8>) -> Result<()> {
        match (bytes, deserializer) {
            (None, _) => out.extend(self.null.as_bytes()),
            (Some(bytes), None) => out.extend(bytes),
            (Some(bytes), Some(deserialize)) => out.extend(deserialize(bytes)?.as_bytes()),
        }
        Ok(())
    }
}

fn deserializer(options: &mut Options, property: &str) -> Result<Deserializer> {
    fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
        bytes.try_into().map_err(|_| anyhow!("{} bytes where the deserializer needs {N}", bytes.len()))
    }
    let Some(class) = options.take(property) else { return Ok(None) };
    Ok(Some(match class.trim().rsplit('.').next().unwrap_or_default().trim_end_matches("Deserializer") {
        "String" | "ByteArray" | "Bytes" => return Ok(None),
        "Short" => |bytes| Ok(i16::from_be_bytes(exactly(bytes)?).to_string()),
        "Integer" => |bytes| Ok(i32::from_be_bytes(exactly(bytes)?).to_string()),
        "Long" => |bytes| Ok(i64::from_be_bytes(exactly(bytes)?).to_string()),
        "Float" => |bytes| Ok(java_number(f32::from_be_bytes(exactly(bytes)?))),
        "Double" => |bytes| Ok(java_number(f64::from_be_bytes(exactly(bytes)?))),
        _ => bail!(
            "{property} is {class}; built in are those for String, ByteArray, Short, Integer, Long, Float and Double"
        ),
    }))
}
