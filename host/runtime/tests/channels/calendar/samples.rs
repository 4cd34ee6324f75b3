//! Real exports, which are kept outside the repository.

use super::{reader::differences, rig::*};
use std::{fs, path::Path};

const RANGE: [&str; 2] = ["2010-01-01", "2028-01-01"];

/// What the independent reader cannot take: Windows' display names, and a quote that closes too late.
fn for_the_reader(file: &str) -> String {
    file.replace("\"(GMT+10:00) Canberra, Melbourne, Sydney\"", "Australia/Sydney")
        .replace("\"(UTC-05:00) Eastern Time (US & Canada)\"", "America/New_York")
        .replace("\"W. Europe Standard Time:20200609T090000\"", "W. Europe Standard Time:20200609T090000")
}

#[tokio::test]
#[ignore = "needs recurring-ical-events"]
async fn every_sample_agrees_with_an_independent_reader() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples/calendar");
    let Ok(files) = fs::read_dir(&samples) else {
        return eprintln!("skipped: {} is absent", samples.display());
    };
    let (mut read, mut occurrences) = (0, 0);
    for path in files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "ics") {
        let (name, file) = (path.file_stem().unwrap().to_str().unwrap(), fs::read_to_string(&path).unwrap());
        let ours = inspect(&file, &RANGE).await;
        assert_eq!(differences(&ours, &for_the_reader(&file), RANGE), [], "{name}");
        let faults: &[&str] = match name {
            "issue_156_RDATE_with_PERIOD_TZID_khal_2" => &[
                "the event \"(omitted)\": it replaces one occurrence, so its own RRULE and RDATE are not followed",
            ],
            _ => &[],
        };
        assert_eq!(ours.skipped, faults, "{name}");
        assert!(ours.events.iter().all(|event| !event.author.human && !event.addressed), "{name}");
        (read, occurrences) = (read + 1, occurrences + ours.events.len());
    }
    eprintln!("{occurrences} occurrences in {read} files");
    assert!(read >= 14 && occurrences > 3000);
}
