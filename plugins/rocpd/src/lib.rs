//! The plugin behind `-f rocpd`: an SQLite database for each process, with rocprofv3's tables and
//! views. Its options are those of [`rocscope_export_kit`].

#![forbid(unsafe_code)]

mod events;
mod facts;
mod inserter;
mod schema;
mod strings;
mod tables;
#[cfg(test)]
mod tests;

use rocscope_export_kit::{Event, Exporter, Format, KernelNames, Options, WholeFile};
use rocscope_plugin::prelude::*;
use rusqlite::{Connection, OpenFlags};

use crate::events::Events;
use crate::facts::Facts;
use crate::schema::Identity;

/// A file that is not finished is thrown away, so it needs no journal. Nor does it need locks, which
/// some cluster file systems lack. Rows come before those that they refer to.
const SETTINGS: &str = "
    PRAGMA page_size = 16384;
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA foreign_keys = OFF;
    PRAGMA cache_size = -16384;
    BEGIN;";
const WITHOUT_LOCKS: &str = "unix-none";
/// Room for each table's two statements.
const CACHED_STATEMENTS: usize = 64;

const ENDING: &str = "results.db";

/// The plugin.
pub type Rocpd = Exporter<Databases>;

/// What the processes' databases share.
pub struct Databases(Options);

/// One process's database.
pub struct Database {
    process: Process,
    identity: Identity,
    events: Events,
    /// It is closed before the file is removed.
    connection: Connection,
    file: WholeFile,
}

impl Format for Databases {
    type Part = Database;

    fn new(options: Options) -> Self {
        Self(options)
    }

    fn endings(&self) -> Vec<String> {
        vec![ENDING.to_owned()]
    }

    fn begin(&mut self, process: Process) -> Result<Database> {
        let file = WholeFile::create(self.0.naming.process_prefix(process).file(ENDING))?;
        let identity = Identity::of(process);
        let connection = open(&file, &identity).map_err(|error| file.explain(error))?;
        Ok(Database {
            process,
            events: Events::new(process, &identity),
            identity,
            connection,
            file,
        })
    }

    fn write(&mut self, database: &mut Database, record: Record<'_>, event: &Event) -> Result<()> {
        let Database { events, connection, file, .. } = database;
        events.write(connection, record, event).map_err(|error| file.explain(error))
    }

    fn end(&mut self, mut database: Database) -> Result<()> {
        let completed = database.complete(self.0.kernel_names);
        let Database { connection, file, .. } = database;
        let closed = completed.and_then(|()| connection.close().map_err(|(_, error)| error));
        closed.map_err(|error| file.explain(error))?;
        file.finish()
    }
}

impl Database {
    fn complete(&mut self, kernel_names: KernelNames) -> rusqlite::Result<()> {
        let Self { process, identity, events, connection: database, .. } = self;
        events.flush(database)?;
        let empty = events.strings.id(database, "")?;
        let facts =
            Facts { database, identity, process: *process, used: &events.used, kernel_names };
        facts.write()?;
        if events.used.lacks_range_texts {
            facts.name_regions(empty)?;
        }
        database.execute_batch("COMMIT")
    }
}

fn open(file: &WholeFile, identity: &Identity) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // SQLite would take a relative path that begins with `file:` for a URI.
    let path = std::path::Path::new(".").join(file.partial_path());
    let connection = Connection::open_with_flags_and_vfs(path, flags, WITHOUT_LOCKS)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch(SETTINGS)?;
    connection.execute_batch(&identity.definitions())?;
    Ok(connection)
}
