//! Real mails, which are kept outside the repository.

use super::rig::{Rig, by_python};
use serde_json::json;
use std::{fs, path::Path};

#[tokio::test]
#[ignore = "needs python3"]
async fn every_sample_reads_as_it_does_in_python_however_it_is_saved() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples/email");
    let Ok(files) = fs::read_dir(&samples) else {
        return eprintln!("skipped: {} is absent", samples.display());
    };
    let rig = Rig::with(json!({})).await;
    let mut count = 0;
    for path in files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "eml") {
        let (name, bytes) = (path.file_name().unwrap().to_str().unwrap(), fs::read(&path).unwrap());
        let expected = by_python(&bytes);
        let field = |name: &str| expected[name].as_str().unwrap_or_default();
        let events = rig.input("inspect", bytes.clone()).await.unwrap().events;
        let [event] = events.as_slice() else { panic!("{name}: {events:?}") };
        let is_machine = name.starts_with("auto-reply") || name.starts_with("bounce");
        assert_eq!((event.author.id.as_str(), event.author.human), (field("author"), !is_machine), "{name}");
        assert_eq!(
            event.data["unanswerable"].is_string(),
            is_machine || field("author").is_empty(),
            "{name}"
        );
        assert_eq!(
            (event.time.as_str(), &event.data["title"]),
            (field("time"), &expected["subject"]),
            "{name}"
        );
        if let Some(root) = expected["chain"][0].as_str() {
            assert_eq!(format!("<{}>", event.thread), root, "{name}");
        }
        let quoted = event.data["quoted"].as_str().unwrap_or_default();
        for line in field("body").lines().map(str::trim) {
            assert!(event.text.contains(line) || quoted.contains(line), "{name} lost {line:?}");
        }
        if name.starts_with("reply") {
            assert_eq!(event.text, "Hello", "{name}");
        } else {
            assert!(event.text.contains(field("body").trim().lines().next().unwrap().trim()), "{name}");
        }

        let lf = String::from_utf8(bytes).unwrap().replace("\r\n", "\n");
        let mbox = format!("From sender@far.example Mon Apr  2 16:21:52 2012\n{lf}\n");
        for saved in [lf.replace('\n', "\r\n"), format!("\u{feff}{lf}"), mbox.replace('\n', "\r\n"), mbox, lf]
        {
            let again = rig.input("inspect", saved).await.unwrap().events.remove(0);
            assert_eq!(
                (&again.thread, &again.author, &again.text, &again.time),
                (&event.thread, &event.author, &event.text, &event.time),
                "{name}"
            );
        }
        count += 1;
    }
    assert!(count >= 18);
}
