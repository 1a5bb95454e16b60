//! Internal to Logwheel: the load generator.
