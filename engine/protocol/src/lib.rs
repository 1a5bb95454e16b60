//! Internal to Logwheel: Kafka's wire format and record batches.
