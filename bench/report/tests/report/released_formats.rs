//! A report that an earlier release wrote must load whole. `tests/run record-fixtures` records one for each schema.

use std::{fs, path::PathBuf};

use logwheel_report::{
    AckWait, Durability, NamedReport, Report,
    compare::{Comparison, Question},
    render_page, render_tables,
};
use serde_json::Value;

fn schema_1() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/schema-1.json")
}

/// A later release may add fields, so `loaded` may hold more than `recorded`.
fn assert_holds(loaded: &Value, recorded: &Value, path: &str) {
    match (loaded, recorded) {
        (Value::Object(loaded), Value::Object(recorded)) => {
            for (name, value) in recorded {
                let path = format!("{path}.{name}");
                assert_holds(loaded.get(name).unwrap_or_else(|| panic!("{path} was dropped")), value, &path);
            }
        }
        (Value::Array(loaded), Value::Array(recorded)) => {
            assert_eq!(loaded.len(), recorded.len(), "{path}");
            for (index, (loaded, recorded)) in loaded.iter().zip(recorded).enumerate() {
                assert_holds(loaded, recorded, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(loaded, recorded, "{path}"),
    }
}

#[test]
fn a_missing_summary_is_worked_out_from_the_runs() {
    let mut recorded: Value = serde_json::from_slice(&fs::read(schema_1()).unwrap()).unwrap();
    recorded["points"][0].as_object_mut().unwrap().remove("summary").unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, recorded.to_string()).unwrap();
    let [without, with] = [file.path(), &schema_1()].map(|path| Report::load(path).unwrap().points.remove(0).summary);
    assert_eq!((without.records_acked, without.records_per_sec), (with.records_acked, with.records_per_sec));
}

#[test]
fn schema_1_loads_with_every_field() {
    let recorded: Value = serde_json::from_slice(&fs::read(schema_1()).unwrap()).unwrap();
    let loaded = serde_json::to_value(Report::load(&schema_1()).unwrap()).unwrap();
    assert_holds(&loaded, &recorded, "report");
}

#[test]
fn schema_1_is_compared_with_a_report_that_knows_its_durability() {
    let mut reports = NamedReport::load_all(&[schema_1(), schema_1()]).unwrap();
    for point in &mut reports[1].report.points {
        assert_eq!((point.params.durability, point.ack_waited_for), (Durability::Default, AckWait::Unknown));
        point.ack_waited_for = AckWait::Disk;
    }
    let comparison = Comparison::between(&reports, &Question::default());
    assert_eq!((comparison.changes().count(), comparison.obstacles.len()), (10, 0));
    assert!(comparison.to_table().contains("unknown → disk"));
}

#[test]
fn schema_1_is_compared_and_drawn() {
    let reports = NamedReport::load_all(&[schema_1()]).unwrap();
    let comparison = Comparison::within(&reports[0], &[], &Question::default()).unwrap();
    // The saturated point is compared in two metrics, and the one at a fixed rate in three.
    assert_eq!(Vec::from_iter(comparison.changes().map(|change| change.runs)), [2; 5]);

    let tables = render_tables(&reports[0].report);
    assert!(tables.contains("./old") && tables.contains("./new"), "{tables}");
    // This chart is drawn from the recorded histograms.
    assert!(render_page(&reports).contains(r#"<figure id="latency-percentiles-1""#));
}
