//! Java's properties format.

use std::path::Path;

use java_properties::{LineContent, PropertiesIter};
use logwheel_security::read_small_file;

use crate::error::ClientError;

const MAX_FILE_MIB: u64 = 1;

/// Returns the pairs in their order, so that a later one overrides an earlier one. Values are trimmed, as Kafka trims
/// them.
pub fn parse_properties(text: &str) -> Result<Vec<(String, String)>, ClientError> {
    parse_untrimmed(text).map(trim_values)
}

fn trim_values(pairs: Vec<(String, String)>) -> Vec<(String, String)> {
    pairs.into_iter().map(|(key, value)| (key, value.trim().to_owned())).collect()
}

fn parse_untrimmed(text: &str) -> Result<Vec<(String, String)>, ClientError> {
    let is_comment =
        |number: usize| text.lines().nth(number - 1).is_some_and(|line| line.trim().starts_with(['#', '!']));
    let mut pairs = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        match line.map(|line| line.consume_content()).map_err(|error| error.line_number().unwrap_or(1)) {
            Ok(LineContent::KVPair(key, value)) => pairs.push((key, value)),
            Ok(LineContent::Comment(_)) => {}
            // Java reads no escapes in a comment.
            Err(number) if is_comment(number) => {}
            Err(number) => {
                return Err(ClientError::Invalid(format!(
                    "line {number} has a \\u that is not a character's four hex digits: write a backslash as \\\\"
                )));
            }
        }
    }
    Ok(pairs)
}

/// Reads a file of up to 1 MiB with [`parse_properties`]. Errors name the file.
pub fn read_properties(path: &Path) -> Result<Vec<(String, String)>, ClientError> {
    read_untrimmed_properties(path).map(trim_values)
}

/// Reads a file without trimming its values, for properties such as separators that may be white space.
pub fn read_untrimmed_properties(path: &Path) -> Result<Vec<(String, String)>, ClientError> {
    let bytes = read_small_file(path, MAX_FILE_MIB).map_err(ClientError::Invalid)?;
    parse_untrimmed(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| error.about(path.display()))
}
