//! Internal to Logwheel: one partition's log.
