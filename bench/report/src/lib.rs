//! Benchmark reports: the JSON schema, statistics, comparison and charts. Internal to Logwheel.

mod schema;

pub use schema::*;
