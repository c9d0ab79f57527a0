//! Everything that is kept in Postgres.

pub mod private;
