//! What the members of a classic consumer group tell each other. Any client may have written these bytes, and the
//! protocol crate's decoders would allocate from their counts.

use bytes::Buf;

/// Topics with some of their partitions.
pub type Share = Vec<(String, Vec<i32>)>;

pub struct Assignment<'a> {
    pub partitions: Share,
    pub user_data: Option<&'a [u8]>,
}

impl<'a> Assignment<'a> {
    pub fn read(mut bytes: &'a [u8]) -> Option<Self> {
        let _version = bytes.try_get_i16().ok()?;
        Some(Self { partitions: share(&mut bytes)?, user_data: user_data(&mut bytes) })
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
    pub fn read(mut bytes: &'a [u8]) -> Option<Self> {
        let version = bytes.try_get_i16().ok()?;
        Some(Self {
            topics: array(&mut bytes, string)?,
            user_data: user_data(&mut bytes),
            owned: (version >= 1).then(|| share(&mut bytes)).flatten(),
            generation: (version >= 2).then(|| bytes.try_get_i32().ok()).flatten(),
            rack: (version >= 3).then(|| string(&mut bytes)),
        })
    }
}

fn share(bytes: &mut &[u8]) -> Option<Share> {
    array(bytes, |bytes| Some((string(bytes)?, array(bytes, |bytes| bytes.try_get_i32().ok())?)))
}

fn array<T>(bytes: &mut &[u8], item: impl Fn(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    (0..bytes.try_get_i32().ok()?).map(|_| item(bytes)).collect()
}

fn string(bytes: &mut &[u8]) -> Option<String> {
    let length = bytes.try_get_i16().ok()?.try_into().ok()?;
    Some(String::from_utf8_lossy(bytes.split_off(..length)?).into_owned())
}

fn user_data<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = bytes.try_get_i32().ok()?.try_into().ok()?;
    bytes.split_off(..length)
}
