//! Internal to Logwheel: the broker.
