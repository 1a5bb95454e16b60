//! Events as people save them in JSON: one on each line, in a list, or laid out over many lines.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Deserializer, Value, value::RawValue};

/// An export may wrap its events in this many objects.
const MAX_WRAPPER_DEPTH: usize = 4;
/// A list of this many objects, which is nearly all of a file, is more likely its events than a part of one.
const MIN_WRAPPED_EVENTS: usize = 20;

/// Returns the events, each on one line as a producer would send it. Returns `None` for text whose lines are its
/// records.
pub fn events(text: &str) -> Result<Option<Vec<Vec<u8>>>> {
    let mut lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    let Some(first_line) = lines.find(|line| !line.starts_with("//")).filter(|line| line.starts_with(['{', '[']))
    else {
        return Ok(None);
    };
    let values = match Deserializer::from_str(text).into_iter::<&RawValue>().collect::<Result<Vec<_>, _>>() {
        Ok(values) => values,
        // A first line that is not the start of something longer is a line of a log, or one of many events.
        Err(_) if !is_unfinished(first_line) => return Ok(None),
        Err(error) => bail!("it starts as JSON that goes on over several lines, but is not valid: {error}"),
    };
    if let [only] = values[..]
        && let Some(name) = wrapped_list(only, MAX_WRAPPER_DEPTH)
    {
        bail!(
            "it holds one object with the list {name:?}, which may be one event or many: \
             save that list alone, or put the object in [ ]"
        );
    }
    let mut events = Vec::new();
    for value in &values {
        let is_laid_out = value.get().contains(['\n', '\r']);
        // Lists that each have a line to themselves are events, as rows of a table are.
        if (is_laid_out || values.len() == 1)
            && let Some(items) = items(value)
        {
            events.extend(items.into_iter().map(on_one_line));
        } else {
            events.push(on_one_line(value));
        }
    }
    Ok(Some(events))
}

fn is_unfinished(line: &str) -> bool {
    serde_json::from_str::<&RawValue>(line).is_err_and(|error| error.is_eof())
}

fn items(list: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(list.get()).ok()
}

/// Returns the path of a list of objects that an object seems only to wrap.
fn wrapped_list(object: &RawValue, depth: usize) -> Option<String> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(object.get()).ok()?;
    let (name, value) = fields.iter().max_by_key(|(_, value)| value.get().len())?;
    let is_nearly_all = 5 * value.get().len() >= 4 * object.get().len();
    let Some(items) = items(value) else {
        if !is_nearly_all {
            return None;
        }
        let inner = wrapped_list(value, depth.checked_sub(1)?)?;
        return Some(format!("{name}.{inner}"));
    };
    let is_wrapped = (fields.len() == 1 && items.len() > 1) || (is_nearly_all && items.len() >= MIN_WRAPPED_EVENTS);
    (is_wrapped && items.iter().all(|item| item.get().starts_with('{'))).then(|| name.clone())
}

/// Takes the layout out of a value that has several lines. Its strings, its numbers and the order of its fields stay.
fn on_one_line(value: &RawValue) -> Vec<u8> {
    let mut bytes = value.get().as_bytes().to_vec();
    if value.get().contains(['\n', '\r']) {
        let mut is_in_string = false;
        let mut is_escaped = false;
        bytes.retain(|&byte| {
            is_in_string ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            is_in_string || !byte.is_ascii_whitespace()
        });
    }
    bytes
}

/// Returns a field of each event as its key. Dots lead into nested objects. An event that lacks the field has no key.
pub fn field_of_each(events: &[Vec<u8>], field: &str) -> Result<Vec<Option<Vec<u8>>>> {
    let parse = |(index, event): (usize, &Vec<u8>)| {
        serde_json::from_slice::<Value>(event)
            .with_context(|| format!("record {} of the payload file is not JSON", index + 1))
    };
    let key = |event: Value| {
        let nested = || field.split('.').try_fold(&event, |value, name| value.get(name));
        match event.get(field).or_else(nested)? {
            Value::Null => None,
            Value::String(text) => Some(text.clone().into_bytes()),
            other => Some(other.to_string().into_bytes()),
        }
    };
    let keys = events.iter().enumerate().map(|event| parse(event).map(key)).collect::<Result<Vec<_>>>()?;
    if keys.iter().all(Option::is_none) {
        let first = parse((0, events.first().ok_or_else(|| anyhow!("the payload file holds no records"))?))?;
        let names: Vec<_> = first
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys())
            .take(20)
            .map(|name| format!("{name:?}"))
            .collect();
        ensure!(names.is_empty(), "no record has the field {field:?}; the first has {}", names.join(", "));
        bail!("the records are not JSON objects, so none has the field {field:?}");
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVENTS: [&str; 2] = [r#"{"z":1.50,"text":"a \" b\\","user":{"id":7}}"#, r#"{"z":[1,2],"user":{"id":"x"}}"#];

    fn read(text: &str) -> Option<Vec<String>> {
        events(text).unwrap().map(|events| events.into_iter().map(|event| event.try_into().unwrap()).collect())
    }

    #[test]
    fn every_usual_layout_gives_the_same_events() {
        let first = "{\r\n\t\"z\": 1.50,\r\n\t\"text\": \"a \\\" b\\\\\",\r\n\t\"user\": { \"id\": 7 }\r\n}";
        let second = "{\n  \"z\": [\n 1,\n 2\n ],\n  \"user\": {\"id\": \"x\"}\n}";
        for text in [
            EVENTS.join("\n"),
            EVENTS.join(""),
            format!("[{}]", EVENTS.join(", ")),
            format!("\n[\n{}\n]\n", EVENTS.join(",\n")),
            format!("{first}\n\n{second}"),
            format!("[{first},{second}]"),
        ] {
            assert_eq!(read(&text).unwrap(), EVENTS, "{text}");
        }
        assert_eq!(read(first).unwrap(), EVENTS[..1]);
        assert_eq!(read("[1, 2]\n[3, 4]").unwrap(), ["[1, 2]", "[3, 4]"]);
    }

    #[test]
    fn other_text_is_left_to_its_lines() {
        for text in ["plain", "[INFO] started\n[WARN] slow", "{\"a\":1}\nnot JSON", "{{name}}\n{{other}}"] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn broken_or_ambiguous_json_is_refused_with_its_cause() {
        for (text, cause) in [
            ("{\n\"a\": 1,\n}", "line 3"),
            ("// events\n[\n{}\n]", "line 1"),
            ("[\n{\"a\": 1},\n{\"a\"", "line 3"),
            (r#"{"events": [{"a": 1}, {"a": 2}]}"#, "the list \"events\""),
            (
                &format!(r#"{{"count":30,"data":{{"items":[{}]}}}}"#, [EVENTS[0]; 30].join(",")),
                "the list \"data.items\"",
            ),
        ] {
            let error = events(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_key_is_the_text_of_a_field() {
        let events = EVENTS.map(Vec::from);
        assert_eq!(field_of_each(&events, "user.id").unwrap(), [Some(b"7".to_vec()), Some(b"x".to_vec())]);
        assert_eq!(field_of_each(&events, "text").unwrap()[1], None);
        assert!(field_of_each(&events, "id").unwrap_err().to_string().contains(r#""text", "user", "z""#));
    }
}
