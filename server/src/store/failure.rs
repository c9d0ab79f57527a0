//! What a failure of the database means to a caller.

use api::{Code, Error};

pub(super) fn unavailable() -> Error {
    Code::Unavailable.because("the database cannot be reached; try again shortly")
}

pub(super) fn disk_full() -> Error {
    Code::Unavailable.because("Postgres's disk is full, so it cannot store anything")
}

/// Logs the cause, which may hold stored text, and tells the caller only that there is one.
pub(super) fn internal(cause: impl std::fmt::Display) -> Error {
    tracing::error!(%cause, "the store failed");
    Code::Internal.because("the server failed; its log has the cause")
}

pub(super) fn from_sqlx(error: sqlx::Error) -> Error {
    match error {
        _ if is_disk_full(&error) => disk_full(),
        _ if is_outage(&error) => unavailable(),
        _ => internal(error),
    }
}

pub fn is_disk_full(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(|error| error.code()).is_some_and(|code| code == "53100")
}

/// Whether the fault is the server's or the connection's, so that the same statement can succeed later.
pub(super) fn is_outage(error: &sqlx::Error) -> bool {
    use sqlx::Error::*;
    // Connection, read-only standby, authorisation, missing database, rollback, resources, operator, system.
    const CLASSES: [&str; 8] = ["08", "25", "28", "3D", "40", "53", "57", "58"];
    match error {
        Database(error) => error.code().is_some_and(|code| CLASSES.iter().any(|class| code.starts_with(class))),
        Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed => true,
        _ => false,
    }
}
