//! Writes the small files of the data directory so that they outlast a power cut. These calls block.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

/// A crash leaves the old contents or the new. `directory` is the one that holds the file.
pub(super) fn replace_file(directory: &File, path: &Path, contents: &[u8]) -> io::Result<()> {
    let temporary = path.with_added_extension("tmp");
    let mut file = File::create(&temporary)?;
    file.write_all(contents)?;
    file.sync_data()?;
    fs::rename(temporary, path)?;
    directory.sync_all()
}

/// The file must exist. A crash may leave a part of `contents`.
pub(super) fn append_to_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = File::options().append(true).open(path)?;
    file.write_all(contents)?;
    file.sync_data()
}
