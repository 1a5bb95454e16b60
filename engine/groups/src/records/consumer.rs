//! This module holds the records of consumer groups (KIP-848). Each has a key of its own, so that a change writes little.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{BufMut, Bytes, BytesMut};
use logwheel_coordinator::{
    Name,
    record_format::{read_array, read_tagged, read_value, write_array, write_key, write_value},
};
use logwheel_protocol::{
    Malformed, group_by_topic,
    wire::{Reader, Writer},
};

use crate::{Partition, Partitions, Protocol};

const GROUP_EPOCH_KEY: i16 = 3;
const SUBSCRIPTION_KEY: i16 = 5;
const TARGET_EPOCH_KEY: i16 = 6;
const TARGET_KEY: i16 = 7;
const CURRENT_ASSIGNMENT_KEY: i16 = 8;
/// Every value has this version, which is flexible.
const VERSION: i16 = 0;
/// No structure has more than this one tagged field.
const TAG: u32 = 0;

/// A name is a member's id, and `None` makes a tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConsumerGroupRecord {
    /// The group exists for as long as this record does.
    GroupEpoch(Option<i32>),
    Subscription(Name, Option<MemberSubscription>),
    TargetEpoch(Option<TargetEpoch>),
    Target(Name, Option<Partitions>),
    CurrentAssignment(Name, Option<CurrentAssignment>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberSubscription {
    pub instance_id: Option<Name>,
    pub rack_id: Option<Name>,
    pub client_id: Name,
    pub client_host: Name,
    pub topic_names: BTreeSet<Name>,
    pub regex: Option<Name>,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<Name>,
    /// Only a member that speaks the classic protocol has this.
    pub classic: Option<ClassicProtocols>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicProtocols {
    pub session_timeout_ms: i32,
    pub protocols: Vec<Protocol>,
}

/// The target assignment was computed for this group epoch, at this time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TargetEpoch {
    pub epoch: i32,
    pub time_ms: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CurrentAssignment {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub state: AssignmentState,
    /// Each partition maps to the member's epoch when it got the partition (KIP-1251).
    pub assigned: BTreeMap<Partition, i32>,
    /// The member has been told to give these up, and no other may have them until it has.
    pub revoking: BTreeMap<Partition, i32>,
}

/// The numbers are those in the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AssignmentState {
    #[default]
    Stable = 0,
    /// The member keeps its epoch until it has given partitions up.
    Unrevoked = 1,
    /// The member has reached the target's epoch, and waits for others to give partitions up.
    Unreleased = 2,
}

impl ConsumerGroupRecord {
    pub(super) fn encode(&self, group: &str) -> (BytesMut, Option<BytesMut>) {
        fn value<T>(value: &Option<T>, write: impl FnOnce(&T, &mut Writer<'_>)) -> Option<BytesMut> {
            value.as_ref().map(|value| write_value(VERSION, VERSION, |writer| write(value, writer)))
        }
        let (record_type, member, value) = match self {
            Self::GroupEpoch(epoch) => (GROUP_EPOCH_KEY, None, value(epoch, write_group_epoch)),
            Self::Subscription(member, one) => (SUBSCRIPTION_KEY, Some(member), value(one, MemberSubscription::write)),
            Self::TargetEpoch(epoch) => (TARGET_EPOCH_KEY, None, value(epoch, TargetEpoch::write)),
            Self::Target(member, target) => (TARGET_KEY, Some(member), value(target, write_target)),
            Self::CurrentAssignment(member, current) => {
                (CURRENT_ASSIGNMENT_KEY, Some(member), value(current, CurrentAssignment::write))
            }
        };
        let key = write_key(record_type, |writer| {
            writer.string(Some(group));
            if let Some(member) = member {
                writer.string(Some(member));
            }
        });
        (key, value)
    }

    /// `key` has been read as far as the group's id.
    pub(super) fn decode(
        record_type: i16,
        mut key: Reader<'_>,
        value: Option<&[u8]>,
    ) -> Result<Option<Self>, Malformed> {
        let mut value = value.map(|value| read_value(value, VERSION)).transpose()?;
        let value = value.as_mut().map(|(_, reader)| reader);
        let mut member = || key.string().map(Name::from);
        Ok(Some(match record_type {
            GROUP_EPOCH_KEY => Self::GroupEpoch(value.map(Reader::i32).transpose()?),
            SUBSCRIPTION_KEY => Self::Subscription(member()?, value.map(MemberSubscription::read).transpose()?),
            TARGET_EPOCH_KEY => Self::TargetEpoch(value.map(TargetEpoch::read).transpose()?),
            TARGET_KEY => Self::Target(
                member()?,
                value.map(read_partitions).transpose()?.map(|target| target.into_keys().collect()),
            ),
            CURRENT_ASSIGNMENT_KEY => {
                Self::CurrentAssignment(member()?, value.map(CurrentAssignment::read).transpose()?)
            }
            _ => return Ok(None),
        }))
    }
}

fn write_group_epoch(epoch: &i32, writer: &mut Writer<'_>) {
    writer.out.put_i32(*epoch);
    writer.no_tagged_fields();
}

fn write_target(target: &Partitions, writer: &mut Writer<'_>) {
    write_partitions(writer, target.iter().map(|partition| (*partition, None)));
    writer.no_tagged_fields();
}

fn encode_tagged(write: impl FnOnce(&mut Writer<'_>)) -> BytesMut {
    let mut out = BytesMut::new();
    write(&mut Writer::new(&mut out, true));
    out
}

/// The partitions must be sorted. Either all of them have an epoch, or none.
fn write_partitions(writer: &mut Writer<'_>, partitions: impl Iterator<Item = (Partition, Option<i32>)>) {
    let topics = group_by_topic(partitions.map(|((topic_id, index), epoch)| (topic_id, (index, epoch))));
    write_array(writer, topics, |writer, (topic_id, partitions)| {
        writer.out.put_slice(topic_id.as_bytes());
        write_array(writer, &partitions, |writer, (index, _)| writer.out.put_i32(*index));
        match partitions.iter().map(|(_, epoch)| *epoch).collect::<Option<Vec<_>>>() {
            Some(epochs) => {
                let epochs = encode_tagged(|field| write_array(field, epochs, |field, epoch| field.out.put_i32(epoch)));
                writer.tagged_fields(&[(TAG, &epochs)]);
            }
            None => writer.no_tagged_fields(),
        }
    });
}

/// A partition that has no epoch is given 0.
fn read_partitions(reader: &mut Reader<'_>) -> Result<BTreeMap<Partition, i32>, Malformed> {
    let mut partitions = BTreeMap::new();
    for _ in 0..reader.count()? {
        let topic_id = reader.uuid()?;
        let indexes: Vec<_> = read_array(reader, Reader::i32)?;
        let [epochs] = reader.tagged_fields([TAG])?;
        let epochs: Vec<_> = read_tagged(epochs, |field| read_array(field, Reader::i32))?.unwrap_or_default();
        let epochs = epochs.into_iter().chain(std::iter::repeat(0));
        partitions.extend(indexes.into_iter().map(|index| (topic_id, index)).zip(epochs));
    }
    Ok(partitions)
}

impl MemberSubscription {
    pub(crate) fn record_bytes(&self) -> usize {
        encode_tagged(|writer| self.write(writer)).len()
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.string(self.instance_id.as_deref());
        writer.string(self.rack_id.as_deref());
        writer.string(Some(&self.client_id));
        writer.string(Some(&self.client_host));
        write_array(writer, &self.topic_names, |writer, name| writer.string(Some(name)));
        writer.string(self.regex.as_deref());
        writer.out.put_i32(self.rebalance_timeout_ms);
        writer.string(self.assignor.as_deref());
        match &self.classic {
            Some(classic) => writer.tagged_fields(&[(TAG, &encode_tagged(|field| classic.write(field)))]),
            None => writer.no_tagged_fields(),
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            instance_id: reader.nullable_string()?.map(Name::from),
            rack_id: reader.nullable_string()?.map(Name::from),
            client_id: reader.string()?.into(),
            client_host: reader.string()?.into(),
            topic_names: read_array(reader, |reader| reader.string().map(Name::from))?,
            regex: reader.nullable_string()?.map(Name::from),
            rebalance_timeout_ms: reader.i32()?,
            assignor: reader.nullable_string()?.map(Name::from),
            classic: read_tagged(reader.tagged_fields([TAG])?[0], ClassicProtocols::read)?,
        })
    }
}

impl ClassicProtocols {
    fn write(&self, writer: &mut Writer<'_>) {
        // A nullable structure in a tagged field opens with this mark.
        let is_present = 1;
        writer.out.put_u8(is_present);
        writer.out.put_i32(self.session_timeout_ms);
        write_array(writer, &self.protocols, |writer, Protocol { name, metadata }| {
            writer.string(Some(name));
            writer.length(Some(metadata.len()));
            writer.out.put_slice(metadata);
            writer.no_tagged_fields();
        });
        writer.no_tagged_fields();
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let _is_present = reader.i8()?;
        let session_timeout_ms = reader.i32()?;
        let protocols = read_array(reader, |reader| {
            let name = reader.string()?.into();
            let metadata = Bytes::copy_from_slice(reader.nullable_bytes()?.unwrap_or_default());
            reader.skip_tagged_fields()?;
            Ok(Protocol { name, metadata })
        })?;
        Ok(Self { session_timeout_ms, protocols })
    }
}

impl TargetEpoch {
    fn write(&self, writer: &mut Writer<'_>) {
        writer.out.put_i32(self.epoch);
        writer.tagged_fields(&[(TAG, &self.time_ms.to_be_bytes())]);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let epoch = reader.i32()?;
        let [time_ms] = reader.tagged_fields([TAG])?;
        Ok(Self { epoch, time_ms: read_tagged(time_ms, Reader::i64)?.unwrap_or(0) })
    }
}

impl CurrentAssignment {
    fn write(&self, writer: &mut Writer<'_>) {
        writer.out.put_i32(self.epoch);
        writer.out.put_i32(self.previous_epoch);
        writer.out.put_i8(self.state as i8);
        for partitions in [&self.assigned, &self.revoking] {
            write_partitions(writer, partitions.iter().map(|(partition, epoch)| (*partition, Some(*epoch))));
        }
        writer.no_tagged_fields();
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            epoch: reader.i32()?,
            previous_epoch: reader.i32()?,
            state: match reader.i8()? {
                0 => AssignmentState::Stable,
                1 => AssignmentState::Unrevoked,
                2 => AssignmentState::Unreleased,
                _ => return Err(Malformed::Invalid("the member's state is unknown")),
            },
            assigned: read_partitions(reader)?,
            revoking: read_partitions(reader)?,
        })
    }
}
