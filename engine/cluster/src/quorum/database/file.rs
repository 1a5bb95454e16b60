//! Reads and writes the file, so that damage never passes for an earlier state of the log.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use redb::{ReadableDatabase, ReadableTable, TableDefinition};
use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate};

use super::{
    contents::{Cause, Contents, RowChecksums, Write, json},
    overlay::Overlay,
};

const ENTRIES: TableDefinition<u64, &[u8]> = TableDefinition::new("entries");
const VALUES: TableDefinition<&str, &[u8]> = TableDefinition::new("values");
/// This value is the sum of the checksums of all other rows.
const CHECKSUM: &str = "checksum";
/// The log holds the credentials of SCRAM users, and the passwords of dynamic configs.
const OWNER_ONLY: u32 = 0o600;
/// The rows of all but a large cluster fit, so redb does not go back to the disk for a page that it would not check.
const CACHE_BYTES: usize = 8 << 20;
/// This much is kept back because, on a full disk, a deletion must be logged before it can free any space.
const RESERVE_BYTES: u64 = 4 << 20;

#[derive(Debug)]
pub(in crate::quorum) enum ReadError {
    CannotOpen(io::Error),
    Damaged(Cause),
}

pub(in crate::quorum) struct DatabaseFile {
    path: PathBuf,
    /// This is `None` after a failure, since redb then refuses everything until it is opened again.
    database: Option<redb::Database>,
    checksums: RowChecksums,
}

/// Checks every page and every row, and changes nothing. A file that is missing or empty has no rows.
pub(in crate::quorum) fn read_contents(path: &Path) -> Result<Contents, ReadError> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Contents::default()),
        file => file.map_err(ReadError::CannotOpen)?,
    };
    let length = file.metadata().map_err(ReadError::CannotOpen)?.len();
    if length == 0 {
        return Ok(Contents::default());
    }
    let read = || read_rows(&builder().set_cache_size(0).create_with_backend(Overlay::new(file, length))?);
    read().map_err(ReadError::Damaged)
}

/// Without the check, redb trusts a file that was closed, and may panic on its damage.
fn builder() -> redb::Builder {
    let mut builder = redb::Database::builder();
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    builder
}

fn read_rows(database: &redb::Database) -> Result<Contents, Cause> {
    let transaction = database.begin_read()?;
    let mut contents = Contents::default();
    let values = match transaction.open_table(VALUES) {
        Err(redb::TableError::TableDoesNotExist(_)) => return Ok(contents),
        values => values?,
    };
    for row in values.iter()? {
        let (key, value) = row?;
        contents.values.insert(key.value().to_owned(), value.value().to_vec());
    }
    for row in transaction.open_table(ENTRIES)?.iter()? {
        let (index, entry) = row?;
        contents.entries.insert(index.value(), entry.value().to_vec());
    }
    if let Some(stored) = contents.values.remove(CHECKSUM) {
        if stored != json(&RowChecksums::of(&contents).total()) {
            return Err("its rows do not match their checksum".into());
        }
        contents.has_checksum = true;
    }
    Ok(contents)
}

impl DatabaseFile {
    /// Takes the file that `contents` were read from, and does not touch it yet.
    pub fn holding(contents: &Contents, path: &Path) -> Self {
        Self { path: path.to_owned(), database: None, checksums: RowChecksums::of(contents) }
    }

    /// Puts a new file at `path`, whole or not at all, so that no crash leaves one that looks damaged.
    pub fn create(path: &Path, first: &Write) -> Result<Self, Cause> {
        let temporary = path.with_added_extension("tmp");
        // The reserve of a log that was lost may be all the space that the disk has.
        let _ = fs::remove_file(reserve_of(path));
        let file = File::options().read(true).write(true).create(true).truncate(true).open(&temporary)?;
        file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
        let database = builder().create_with_backend(redb::backends::FileBackend::new(file))?;
        let mut checksums = RowChecksums::default();
        checksums.apply(first);
        commit(&database, first, checksums.total())?;
        fs::rename(temporary, path)?;
        Ok(Self { path: path.to_owned(), database: Some(database), checksums })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opening syncs what a killed process left in the page cache. That process may not have synced the file's name either.
    pub fn open(&mut self) -> Result<(), Cause> {
        fs::set_permissions(&self.path, Permissions::from_mode(OWNER_ONLY))?;
        self.with(|_| Ok(()))?;
        Ok(File::open(self.path.parent().ok_or("it is in no directory")?)?.sync_all()?)
    }

    pub fn write(&mut self, write: &Write) -> Result<(), Cause> {
        self.checksums.apply(write);
        let checksum = self.checksums.total();
        self.with(|database| commit(database, write, checksum))
    }

    fn with(&mut self, work: impl Fn(&redb::Database) -> Result<(), Cause>) -> Result<(), Cause> {
        let reserve = reserve_of(&self.path);
        let result = match self.try_once(&work) {
            Err(_) if fs::remove_file(&reserve).is_ok() => self.try_once(&work),
            result => result,
        };
        // The file's free pages are holes until they are allocated. Each call takes what space it can get.
        allocate(&self.path, None);
        allocate(&reserve, Some(RESERVE_BYTES));
        result
    }

    fn try_once(&mut self, work: impl FnOnce(&redb::Database) -> Result<(), Cause>) -> Result<(), Cause> {
        let database = self.database.take().map_or_else(|| open_from_disk(&self.path), Ok)?;
        work(&database)?;
        self.database = Some(database);
        Ok(())
    }
}

fn open_from_disk(path: &Path) -> Result<redb::Database, Cause> {
    // After a failed sync the page cache may hold pages that the disk does not, and that no later sync would write.
    let _ = fadvise(File::open(path)?, 0, None, Advice::DontNeed);
    let database = builder().open(path)?;
    // Reading the rows brings them into redb's cache while they are known to be whole.
    read_rows(&database)?;
    Ok(database)
}

/// redb keeps its last two commits, and goes back to the older if the newer looks torn, as one flipped bit can make it.
/// Its two-phase commit is no cure, since the bit that names the newer has no checksum. So an empty commit follows each
/// write, and both of the two then hold all that has been acknowledged.
fn commit(database: &redb::Database, write: &Write, checksum: u64) -> Result<(), Cause> {
    let transaction = database.begin_write()?;
    let mut entries = transaction.open_table(ENTRIES)?;
    let mut values = transaction.open_table(VALUES)?;
    entries.retain_in(write.removed.clone(), |_, _| false)?;
    for (index, entry) in &write.entries {
        entries.insert(index, &entry[..])?;
    }
    for (key, value) in &write.values {
        values.insert(key, &value[..])?;
    }
    values.insert(CHECKSUM, &json(&checksum)[..])?;
    drop((entries, values));
    transaction.commit()?;
    Ok(database.begin_write()?.commit()?)
}

fn reserve_of(path: &Path) -> PathBuf {
    path.with_extension("reserve")
}

fn allocate(path: &Path, length: Option<u64>) {
    if let Ok(file) = File::options().create(length.is_some()).append(true).open(path) {
        let length = length.or_else(|| Some(file.metadata().ok()?.len())).unwrap_or(0);
        let _ = fallocate(file, FallocateFlags::empty(), 0, length);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    const PAGE_BYTES: usize = 4096;
    /// redb's header ends here, and two commit slots follow it.
    const HEADER_BYTES: usize = 64;
    const SLOTS_END: usize = 320;

    fn appending(index: u64) -> Write {
        Write { entries: vec![(index, json(&format!("entry {index:0>600}")))], ..Write::value("vote", &index) }
    }

    /// Returns the file's bytes as a kill leaves them, and as closing it does.
    fn write_some(path: &Path) -> [Vec<u8>; 2] {
        let mut file = DatabaseFile::create(path, &appending(0)).unwrap();
        for index in 1..12 {
            file.write(&Write { removed: 0..index / 4, ..appending(index) }).unwrap();
        }
        let killed = fs::read(path).unwrap();
        drop(file);
        [killed, fs::read(path).unwrap()]
    }

    /// Returns whether the damage was reported. Damage to bytes that nothing uses need not be.
    #[track_caller]
    fn is_reported_or_harmless(path: &Path, whole: &Contents, damage: &str) -> bool {
        match read_contents(path) {
            Ok(contents) => assert!(contents == *whole, "{damage} changed the rows unnoticed"),
            Err(ReadError::CannotOpen(error)) => panic!("{damage}: {error}"),
            Err(ReadError::Damaged(_)) => return true,
        }
        false
    }

    #[test]
    fn no_flipped_bit_changes_the_rows_unnoticed() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log");
        for bytes in write_some(&path) {
            fs::write(&path, &bytes).unwrap();
            let whole = read_contents(&path).unwrap();
            assert_eq!(whole.value::<u64>("vote").unwrap(), Some(11));
            let in_header = 0..8 * HEADER_BYTES;
            let in_slots = (8 * HEADER_BYTES..8 * SLOTS_END).step_by(13);
            let used_pages = bytes.chunks(PAGE_BYTES).enumerate().filter(|(_, page)| page[0] != 0).skip(1);
            let in_pages =
                used_pages.flat_map(|(page, _)| [0, 17, 35, 90, 333, 2_001].map(|bit| 8 * page * PAGE_BYTES + bit));
            let file = File::options().write(true).open(&path).unwrap();
            let mut reported = 0;
            for bit in in_header.chain(in_slots).chain(in_pages) {
                let place = bit / 8;
                file.write_all_at(&[bytes[place] ^ (1 << (bit % 8))], place as u64).unwrap();
                reported += usize::from(is_reported_or_harmless(&path, &whole, &format!("flipping bit {bit}")));
                file.write_all_at(&[bytes[place]], place as u64).unwrap();
            }
            assert!(reported > 0);
            assert!(fs::read(&path).unwrap() == bytes, "reading changed the file");
        }
    }

    #[test]
    fn no_lost_tail_changes_the_rows_unnoticed() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log");
        for bytes in write_some(&path) {
            fs::write(&path, &bytes).unwrap();
            let whole = read_contents(&path).unwrap();
            let used = bytes.iter().rposition(|byte| *byte != 0).unwrap();
            for kept in (PAGE_BYTES..used).step_by(PAGE_BYTES).chain([1, HEADER_BYTES, SLOTS_END, used]) {
                fs::write(&path, &bytes[..kept]).unwrap();
                is_reported_or_harmless(&path, &whole, &format!("cutting at {kept}"));
                File::options().write(true).open(&path).unwrap().set_len(bytes.len() as u64).unwrap();
                is_reported_or_harmless(&path, &whole, &format!("zeroing from {kept}"));
            }
        }
    }

    #[test]
    fn a_write_that_a_crash_tore_is_no_damage() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log");
        let mut file = DatabaseFile::create(&path, &appending(0)).unwrap();
        file.write(&appending(1)).unwrap();
        let mut torn = fs::read(&path).unwrap();
        let transaction = file.database.as_ref().unwrap().begin_write().unwrap();
        transaction.open_table(VALUES).unwrap().insert("vote", &b"2"[..]).unwrap();
        transaction.commit().unwrap();
        torn[..SLOTS_END].copy_from_slice(&fs::read(&path).unwrap()[..SLOTS_END]);
        let copy = path.with_file_name("copy");
        fs::write(&copy, torn).unwrap();
        assert_eq!(read_contents(&copy).unwrap().value::<u64>("vote").unwrap(), Some(1));
    }

    #[test]
    fn a_row_that_changed_under_a_valid_page_checksum_is_damage() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log");
        let mut file = DatabaseFile::create(&path, &appending(0)).unwrap();
        let transaction = file.database.as_ref().unwrap().begin_write().unwrap();
        transaction.open_table(ENTRIES).unwrap().insert(0, &b"\"another\""[..]).unwrap();
        transaction.commit().unwrap();
        file.write(&appending(1)).unwrap();
        assert!(matches!(read_contents(&path), Err(ReadError::Damaged(_))));
    }
}
