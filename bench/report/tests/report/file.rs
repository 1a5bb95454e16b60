use std::fs;

use logwheel_report::{MAX_REPORT_BYTES, NamedReport, Report};

use crate::synthetic::*;

fn load(contents: impl AsRef<[u8]>) -> Result<Report, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    Report::load(file.path()).map_err(|error| error.to_string())
}

#[test]
fn a_saved_report_loads_equal_and_leaves_no_other_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("report.json");
    let saved = report(&[saturated(), fixed_rate()], 2);
    Report::default().save(&path).unwrap();
    saved.save(&path).unwrap();
    assert_eq!(Report::load(&path).unwrap(), saved);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn saving_through_a_link_keeps_the_link() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("file");
    let link = directory.path().join("link");
    fs::write(&file, "").unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    report(&[saturated()], 1).save(&link).unwrap();
    assert!(link.is_symlink() && Report::load(&file).is_ok());
}

#[test]
fn a_byte_order_mark_or_utf16_makes_no_difference() {
    let saved = report(&[saturated()], 1);
    let json = format!("\u{feff}{}", serde_json::to_string(&saved).unwrap());
    assert_eq!(load(&json).unwrap(), saved);
    assert_eq!(load(json.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap(), saved);
}

#[test]
fn a_newer_schema_is_neither_read_nor_overwritten() {
    let newer = r#"{"schema": 2, "points": "laid out anew"}"#;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, newer).unwrap();
    assert_says(&Report::load(file.path()).unwrap_err().to_string(), "schema 2");
    assert_says(&Report::default().save(file.path()).unwrap_err().to_string(), "schema 2");
    assert_eq!(fs::read_to_string(&file).unwrap(), newer);
}

#[test]
fn other_files_are_called_what_they_are() {
    let deep = format!(r#"{{"schema": 1, "points": [{{"runs": [{{"x": {}"#, "[".repeat(100_000));
    for contents in ["", "batch.size=1", "[]", r#"{"workload": "x"}"#, r#"{"schema": 1, "complete": tr"#, &deep] {
        assert_says(&load(contents).unwrap_err(), "not a benchmark report");
    }
}

#[test]
fn a_file_past_the_limit_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_REPORT_BYTES + 1).unwrap();
    assert_says(&Report::load(file.path()).unwrap_err().to_string(), "at most 256 MiB");
}

#[test]
fn reports_get_distinct_names() {
    let directory = tempfile::tempdir().unwrap();
    let paths = ["old.json", "new.json", "new.bak", "new.json"].map(|name| directory.path().join(name));
    paths.iter().for_each(|path| Report::default().save(path).unwrap());
    let names: Vec<_> = NamedReport::load_all(&paths).unwrap().into_iter().map(|named| named.name).collect();
    assert_eq!(names[0], "old");
    assert!(names[1].ends_with("/new.json") && names[2].ends_with("/new.bak") && names[3].ends_with("/new.json (4)"));
}
