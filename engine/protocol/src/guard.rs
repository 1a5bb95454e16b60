//! Checks a request's counts before `kafka-protocol` sees it.
//!
//! That crate allocates arrays from the counts on the wire, so a few bytes could ask for hundreds of gigabytes and
//! abort the process. One walker, driven by a short layout per API, holds every count against the bytes that are left
//! and against [`MAX_ELEMENTS`].
//!
//! The crate reads a *known* tagged field without regard to its size, where the walker skips it. A request with such
//! fields therefore needs a reader of its own, as Fetch has.

use bytes::Bytes;
use kafka_protocol::protocol::Request;

pub use crate::wire::MAX_ELEMENTS;
use crate::{
    api::Api,
    wire::{Malformed, Reader},
};

/// The fields of a structure, in order.
pub(crate) type Layout = &'static [Versioned];

#[derive(Debug)]
pub(crate) struct Versioned {
    first: i16,
    last: i16,
    field: Field,
}

#[derive(Debug)]
pub(crate) enum Field {
    Fixed(usize),
    String,
    Bytes,
    /// An array of structures.
    Array(Layout),
    /// A structure that may be null.
    Optional(Layout),
    /// An array of bare values, which carry no tagged fields.
    Values(&'static Field),
}

pub(crate) const fn between(first: i16, last: i16, field: Field) -> Versioned {
    Versioned { first, last, field }
}

pub(crate) const fn since(first: i16, field: Field) -> Versioned {
    between(first, i16::MAX, field)
}

pub(crate) const fn always(field: Field) -> Versioned {
    since(0, field)
}

/// Decodes the body of a request that the broker serves.
pub fn decode<R: Request>(mut body: Bytes, version: i16) -> Result<R, Malformed> {
    let api = Api::find(R::KEY).expect("only served requests are decoded");
    let layout = api.layout.expect("the hot paths have readers of their own");
    let mut reader = Reader::new(&body, api.is_flexible(version));
    walk_structure(&mut reader, layout, version)?;
    // The crate must not read a byte that the walker did not see.
    body.truncate(body.len() - reader.remaining());
    R::decode(&mut body, version).map_err(|error| Malformed::Undecodable(error.to_string()))
}

fn walk_structure(reader: &mut Reader<'_>, layout: Layout, version: i16) -> Result<(), Malformed> {
    for entry in layout.iter().filter(|entry| (entry.first..=entry.last).contains(&version)) {
        walk_field(reader, &entry.field, version)?;
    }
    reader.skip_tagged_fields()
}

fn walk_field(reader: &mut Reader<'_>, field: &Field, version: i16) -> Result<(), Malformed> {
    match field {
        Field::Fixed(size) => reader.take(*size).map(drop),
        Field::String => reader.nullable_string_bytes().map(drop),
        Field::Bytes => reader.nullable_bytes().map(drop),
        Field::Array(layout) => (0..reader.count()?).try_for_each(|_| walk_structure(reader, layout, version)),
        Field::Optional(layout) if reader.i8()? == 1 => walk_structure(reader, layout, version),
        Field::Optional(_) => Ok(()),
        Field::Values(element) => (0..reader.count()?).try_for_each(|_| walk_field(reader, element, version)),
    }
}
