//! This module holds the value of a classic group's metadata record.

use bytes::{BufMut, Bytes, BytesMut};
use logwheel_coordinator::{
    Name,
    record_format::{read_array, read_value, write_value},
};
use logwheel_protocol::{Malformed, wire::Reader};

use crate::MemberIdentity;

const VERSION: i16 = 3;
const FIRST_FLEXIBLE_VERSION: i16 = 4;

/// This value describes one generation of a group. It is written once the assignments are known, or the group is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMetadataValue {
    pub protocol_type: Name,
    pub generation: i32,
    pub protocol: Option<Name>,
    pub leader: Option<Name>,
    pub state_timestamp_ms: i64,
    pub members: Vec<MemberMetadata>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberMetadata {
    pub identity: MemberIdentity,
    pub client_id: Name,
    pub client_host: Name,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    pub subscription: Bytes,
    pub assignment: Bytes,
}

impl GroupMetadataValue {
    pub(crate) fn record_bytes(&self) -> usize {
        self.encode().len()
    }

    pub(super) fn encode(&self) -> BytesMut {
        write_value(VERSION, FIRST_FLEXIBLE_VERSION, |writer| {
            writer.string(Some(&self.protocol_type));
            writer.out.put_i32(self.generation);
            writer.string(self.protocol.as_deref());
            writer.string(self.leader.as_deref());
            writer.out.put_i64(self.state_timestamp_ms);
            writer.length(Some(self.members.len()));
            for member in &self.members {
                writer.string(Some(&member.identity.member_id));
                writer.string(member.identity.instance_id.as_deref());
                writer.string(Some(&member.client_id));
                writer.string(Some(&member.client_host));
                writer.out.put_i32(member.rebalance_timeout_ms);
                writer.out.put_i32(member.session_timeout_ms);
                for bytes in [&member.subscription, &member.assignment] {
                    writer.length(Some(bytes.len()));
                    writer.out.put_slice(bytes);
                }
            }
        })
    }

    pub(super) fn decode(value: &[u8]) -> Result<Self, Malformed> {
        let (version, mut reader) = read_value(value, FIRST_FLEXIBLE_VERSION)?;
        Ok(Self {
            protocol_type: reader.string()?.into(),
            generation: reader.i32()?,
            protocol: reader.nullable_string()?.map(Name::from),
            leader: reader.nullable_string()?.map(Name::from),
            state_timestamp_ms: if version >= 2 { reader.i64()? } else { -1 },
            members: read_array(&mut reader, |reader| MemberMetadata::read(reader, version))?,
        })
    }
}

impl MemberMetadata {
    fn read(reader: &mut Reader<'_>, version: i16) -> Result<Self, Malformed> {
        let member = Self {
            identity: MemberIdentity {
                member_id: reader.string()?.into(),
                instance_id: if version >= 3 { reader.nullable_string()?.map(Name::from) } else { None },
            },
            client_id: reader.string()?.into(),
            client_host: reader.string()?.into(),
            rebalance_timeout_ms: if version >= 1 { reader.i32()? } else { -1 },
            session_timeout_ms: reader.i32()?,
            subscription: Bytes::copy_from_slice(reader.nullable_bytes()?.unwrap_or_default()),
            assignment: Bytes::copy_from_slice(reader.nullable_bytes()?.unwrap_or_default()),
        };
        reader.skip_tagged_fields()?;
        Ok(member)
    }
}
