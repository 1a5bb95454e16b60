//! Reads stores, properties and other settings, which a mistyped path could make endless.

use std::{fs::File, io::Read, path::Path};

/// This is the limit for a store, a JAAS file and a key set.
pub(crate) const MAX_FILE_MIB: u64 = 4;

pub fn read_small_file(path: &Path, max_mib: u64) -> Result<Vec<u8>, String> {
    let max_bytes = max_mib << 20;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    if bytes.len() as u64 > max_bytes {
        return Err(format!("{} is larger than {max_mib} MiB: is it the right file?", path.display()));
    }
    Ok(bytes)
}
