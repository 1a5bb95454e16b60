//! The properties that protect and authenticate a connection.

use super::reader::Reader;
use crate::{LoadError, Security};

/// Also returns the keys that `security.protocol` leaves without effect.
pub(super) fn read(reader: &mut Reader) -> Result<(Security, Vec<&'static str>), LoadError> {
    reader.parsed("security.protocol", "PLAINTEXT", |text| (text == "plaintext").then_some(()))?;
    Ok((Security::default(), Vec::new()))
}
