//! The number of a directory's data format, and the file that holds it.

/// This build writes this format, and migrates every older one to it.
pub(super) const FORMAT_VERSION: u32 = 2;
pub(super) const FORMAT_FILE: &str = "logwheel.format";
