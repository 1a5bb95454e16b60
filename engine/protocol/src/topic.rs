//! How messages refer to topics. Produce and Fetch use a name in older versions, and an id in newer ones.

use std::borrow::Cow;

use bytes::BufMut;
use uuid::Uuid;

use crate::wire::{Malformed, Reader, Writer};

/// Produce and Fetch both switch from topic names to topic ids at this version (KIP-516).
pub const FIRST_VERSION_WITH_IDS: i16 = 13;

/// The type parameter holds the topic's name: a slice of the request, or a string that outlives the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TopicRef<Name> {
    Name(Name),
    Id(Uuid),
}

impl<'a> TopicRef<Cow<'a, str>> {
    pub(crate) fn read(reader: &mut Reader<'a>, version: i16) -> Result<Self, Malformed> {
        if version >= FIRST_VERSION_WITH_IDS {
            reader.uuid().map(Self::Id)
        } else {
            reader.lossy_string().map(Self::Name)
        }
    }
}

impl TopicRef<&str> {
    pub(crate) fn write(self, writer: &mut Writer<'_>) {
        match self {
            Self::Name(name) => writer.string(Some(name)),
            Self::Id(id) => writer.out.put_slice(id.as_bytes()),
        }
    }
}

impl<Name> TopicRef<Name> {
    pub fn map_name<Other>(self, convert: impl FnOnce(Name) -> Other) -> TopicRef<Other> {
        match self {
            Self::Name(name) => TopicRef::Name(convert(name)),
            Self::Id(id) => TopicRef::Id(id),
        }
    }
}

impl<Name: AsRef<str>> TopicRef<Name> {
    pub fn borrowed(&self) -> TopicRef<&str> {
        match self {
            Self::Name(name) => TopicRef::Name(name.as_ref()),
            Self::Id(id) => TopicRef::Id(*id),
        }
    }
}

/// Nests partitions under their topics, as messages and records do. The order is kept, so only neighbours share an entry.
pub fn group_by_topic<Topic: PartialEq, Partition>(
    partitions: impl IntoIterator<Item = (Topic, Partition)>,
) -> Vec<(Topic, Vec<Partition>)> {
    let mut topics: Vec<(Topic, Vec<Partition>)> = Vec::new();
    for (topic, partition) in partitions {
        match topics.last_mut() {
            Some((last, of_last)) if *last == topic => of_last.push(partition),
            _ => topics.push((topic, vec![partition])),
        }
    }
    topics
}
