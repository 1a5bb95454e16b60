//! This module reads and writes the protocol's primitive types, in their classic and their flexible forms (KIP-482).

use std::borrow::Cow;

use bytes::{BufMut, BytesMut};
use uuid::Uuid;

use crate::text::{MAX_STRING_BYTES, decode_string};

/// The bytes are not a valid message. A connection that receives such bytes must be closed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the message ends early")]
    Truncated,
    #[error("{0}")]
    Invalid(&'static str),
    #[error("the request lists more than {MAX_ELEMENTS} elements")]
    TooManyElements,
    #[error("{0}")]
    Undecodable(String),
}

/// A request may hold at most this many array elements and tagged fields, because each takes far more memory once
/// decoded than it takes on the wire.
pub const MAX_ELEMENTS: usize = 250_000;

pub struct Reader<'a> {
    rest: &'a [u8],
    flexible: bool,
    elements_left: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], flexible: bool) -> Self {
        Self { rest: bytes, flexible, elements_left: MAX_ELEMENTS }
    }

    /// This is for what the broker has written itself, and must be able to read again whatever its size.
    pub fn without_element_limit(bytes: &'a [u8], flexible: bool) -> Self {
        Self { rest: bytes, flexible, elements_left: usize::MAX }
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..count).ok_or(Malformed::Truncated)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.rest = rest;
        Ok(*head)
    }

    pub fn i8(&mut self) -> Result<i8, Malformed> {
        self.fixed().map(i8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Result<i16, Malformed> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, Malformed> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub fn uuid(&mut self) -> Result<Uuid, Malformed> {
        self.fixed().map(Uuid::from_bytes)
    }

    fn unsigned_varint(&mut self) -> Result<u32, Malformed> {
        let mut value = 0;
        for shift in (0..35).step_by(7) {
            let [byte] = self.fixed()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed::Invalid("a varint is longer than five bytes"))
    }

    #[inline]
    fn length(
        &mut self,
        classic: impl FnOnce(&mut Self) -> Result<i32, Malformed>,
    ) -> Result<Option<usize>, Malformed> {
        let length = if self.flexible { i64::from(self.unsigned_varint()?) - 1 } else { classic(self)?.into() };
        match length {
            -1 => Ok(None),
            ..-1 => Err(Malformed::Invalid("a length is negative")),
            _ => Ok(Some(length as usize)),
        }
    }

    pub fn nullable_string_bytes(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        match self.length(|reader| reader.i16().map(i32::from))? {
            Some(length) if length > MAX_STRING_BYTES => Err(Malformed::Invalid("a string is over 32,767 bytes")),
            length => length.map(|length| self.take(length)).transpose(),
        }
    }

    pub fn nullable_string(&mut self) -> Result<Option<&'a str>, Malformed> {
        let text = self.nullable_string_bytes()?.map(str::from_utf8).transpose();
        text.map_err(|_| Malformed::Invalid("a string is not UTF-8"))
    }

    #[inline]
    pub fn string(&mut self) -> Result<&'a str, Malformed> {
        self.nullable_string()?.ok_or(Malformed::Invalid("a required string is null"))
    }

    /// Reads a string that a client wrote, which need not be UTF-8.
    pub fn lossy_string(&mut self) -> Result<Cow<'a, str>, Malformed> {
        self.nullable_string_bytes()?.map(decode_string).ok_or(Malformed::Invalid("a required string is null"))
    }

    pub fn nullable_bytes(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        self.length(Self::i32)?.map(|length| self.take(length)).transpose()
    }

    /// Reads an array's length, which is 0 for a null array. The length has been checked, so it is safe to allocate
    /// for.
    pub fn count(&mut self) -> Result<usize, Malformed> {
        let count = self.length(Self::i32)?.unwrap_or(0);
        self.check_element_count(count)
    }

    fn check_element_count(&mut self, count: usize) -> Result<usize, Malformed> {
        // Every element takes at least one byte.
        if count > self.rest.len() {
            return Err(Malformed::Truncated);
        }
        self.elements_left = self.elements_left.checked_sub(count).ok_or(Malformed::TooManyElements)?;
        Ok(count)
    }

    /// Reads all the tagged fields, and returns those with these tags.
    pub fn tagged_fields<const N: usize>(&mut self, wanted: [u32; N]) -> Result<[Option<&'a [u8]>; N], Malformed> {
        let mut found = [None; N];
        if self.flexible {
            let count = self.unsigned_varint()?;
            for _ in 0..self.check_element_count(count as usize)? {
                let tag = self.unsigned_varint()?;
                let size = self.unsigned_varint()?;
                let value = self.take(size as usize)?;
                if let Some(place) = wanted.iter().position(|wanted| *wanted == tag) {
                    found[place] = Some(value);
                }
            }
        }
        Ok(found)
    }

    #[inline]
    pub fn skip_tagged_fields(&mut self) -> Result<(), Malformed> {
        if self.flexible
            && let [0, rest @ ..] = self.rest
        {
            self.rest = rest;
            return Ok(());
        }
        self.tagged_fields([]).map(drop)
    }
}

pub struct Writer<'a> {
    pub out: &'a mut BytesMut,
    flexible: bool,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut BytesMut, flexible: bool) -> Self {
        Self { out, flexible }
    }

    fn compact_length(&mut self, length: Option<usize>) {
        self.unsigned_varint(length.map_or(0, |length| length + 1));
    }

    fn unsigned_varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.out.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.put_u8(value as u8);
    }

    /// Writes the length of an array or of a byte string. `None` stands for null.
    #[inline]
    pub fn length(&mut self, length: Option<usize>) {
        if self.flexible {
            self.compact_length(length);
        } else {
            self.out.put_i32(length.map_or(-1, |length| length as i32));
        }
    }

    #[inline]
    pub fn string(&mut self, text: Option<&str>) {
        if self.flexible {
            self.compact_length(text.map(str::len));
        } else {
            self.out.put_i16(text.map_or(-1, |text| text.len() as i16));
        }
        self.out.put_slice(text.unwrap_or_default().as_bytes());
    }

    /// The tags must ascend, and the caller must be writing a flexible version.
    pub fn tagged_fields(&mut self, fields: &[(u32, &[u8])]) {
        self.unsigned_varint(fields.len());
        for (tag, value) in fields {
            self.unsigned_varint(*tag as usize);
            self.unsigned_varint(value.len());
            self.out.put_slice(value);
        }
    }

    pub fn no_tagged_fields(&mut self) {
        if self.flexible {
            self.out.put_u8(0);
        }
    }
}
