//! Internal to Logwheel: cluster metadata and its controller.
