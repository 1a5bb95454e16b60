//! What the members of a classic consumer group tell each other. Any client may have written these bytes, and the
//! decoders of kafka-protocol would allocate from their counts.

use logwheel_protocol::wire::Reader;

/// Topics with some of their partitions.
pub type Share = Vec<(String, Vec<i32>)>;

pub struct Assignment<'a> {
    pub partitions: Share,
    pub user_data: Option<&'a [u8]>,
}

impl<'a> Assignment<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let reader = &mut Reader::new(bytes, false);
        let _version = reader.i16().ok()?;
        Some(Self { partitions: share(reader)?, user_data: reader.nullable_bytes().unwrap_or(None) })
    }
}

pub struct Subscription<'a> {
    pub topics: Vec<String>,
    pub user_data: Option<&'a [u8]>,
    /// This and the rest are `None` in the versions before they were added.
    pub owned: Option<Share>,
    pub generation: Option<i32>,
    pub rack: Option<Option<String>>,
}

impl<'a> Subscription<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let reader = &mut Reader::new(bytes, false);
        let version = reader.i16().ok()?;
        Some(Self {
            topics: array(reader, string)?,
            user_data: reader.nullable_bytes().unwrap_or(None),
            owned: (version >= 1).then(|| share(reader)).flatten(),
            generation: (version >= 2).then(|| reader.i32().ok()).flatten(),
            rack: (version >= 3).then(|| string(reader)),
        })
    }
}

fn share(reader: &mut Reader<'_>) -> Option<Share> {
    array(reader, |reader| Some((string(reader)?, array(reader, |reader| reader.i32().ok())?)))
}

fn array<T>(reader: &mut Reader<'_>, item: impl Fn(&mut Reader<'_>) -> Option<T>) -> Option<Vec<T>> {
    (0..reader.count().ok()?).map(|_| item(reader)).collect()
}

fn string(reader: &mut Reader<'_>) -> Option<String> {
    Some(String::from_utf8_lossy(reader.nullable_string_bytes().ok()??).into_owned())
}
