//! The commands that have been applied, in order, in a `redb` file.

use std::path::{Path, PathBuf};

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};

use crate::{Command, reserve::Reserve};

const COMMANDS: TableDefinition<u64, &[u8]> = TableDefinition::new("commands");
const CACHE_BYTES: usize = 1 << 20;

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("cannot use the metadata log {}: {cause}", .path.display())]
pub struct CommandLogError {
    path: PathBuf,
    cause: Cause,
}

pub(crate) struct CommandLog {
    path: PathBuf,
    /// `None` after a failure, since redb then refuses everything until it is opened again.
    database: Option<Database>,
    reserve: Reserve,
}

impl CommandLog {
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), database: None, reserve: Reserve(path.with_extension("reserve")) }
    }

    fn with<T>(&mut self, work: impl Fn(&Database) -> Result<T, Cause>) -> Result<T, CommandLogError> {
        let result = self
            .try_once(&work)
            .or_else(|error| if self.reserve.release() { self.try_once(&work) } else { Err(error) });
        self.reserve.fill();
        result
    }

    fn try_once<T>(&mut self, work: impl FnOnce(&Database) -> Result<T, Cause>) -> Result<T, CommandLogError> {
        let open = || Database::builder().set_cache_size(CACHE_BYTES).create(&self.path).map_err(Cause::from);
        let done = self.database.take().map_or_else(open, Ok).and_then(|database| Ok((work(&database)?, database)));
        let (output, database) = done.map_err(|cause| CommandLogError { path: self.path.clone(), cause })?;
        self.database = Some(database);
        Ok(output)
    }

    pub fn read(&mut self) -> Result<Vec<Command>, CommandLogError> {
        self.with(|database| match database.begin_read()?.open_table(COMMANDS) {
            Err(TableError::TableDoesNotExist(_)) => Ok(Vec::new()),
            table => table?.iter()?.map(|entry| Ok(serde_json::from_slice(entry?.1.value())?)).collect(),
        })
    }

    /// Makes `commands` the entries from `first` on, all or none, and returns once they are on disk. What a failed
    /// call may have left there is replaced.
    pub fn write(&mut self, first: u64, commands: &[&Command]) -> Result<(), CommandLogError> {
        self.with(|database| {
            let transaction = database.begin_write()?;
            let mut table = transaction.open_table(COMMANDS)?;
            table.retain_in(first.., |_, _| false)?;
            for (command, index) in commands.iter().zip(first..) {
                table.insert(index, &serde_json::to_vec(command)?[..])?;
            }
            drop(table);
            Ok(transaction.commit()?)
        })
    }
}
