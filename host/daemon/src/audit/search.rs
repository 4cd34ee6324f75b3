use super::Reader;
use anyhow::{Result, ensure};
use reeve_protocol::{AuditQuery, MAX_AUDIT_PAGE};
use serde_json::Value;
use std::{collections::VecDeque, path::Path};

/// A page of long records ends early.
const PAGE_BYTES: usize = 8 << 20;

/// The matching lines, the newest first.
pub fn search(log: &Path, query: &AuditQuery) -> Result<Vec<String>> {
    ensure!(query.limit <= MAX_AUDIT_PAGE, "a page has at most {MAX_AUDIT_PAGE} records");
    let (mut reader, mut found, mut bytes) = (Reader::open(log)?, VecDeque::new(), 0);
    while let Some(line) = reader.read()?.filter(|line| query.before.is_none_or(|end| line.record.seq < end))
    {
        let record: Value = serde_json::from_str(&line.text)?;
        if query.fields.iter().all(|(name, wanted)| record[name] == **wanted) {
            bytes += line.text.len();
            found.push_front(line.text);
        }
        while found.len() > query.limit || bytes > PAGE_BYTES {
            bytes -= found.pop_back().map_or(0, |text| text.len());
        }
    }
    Ok(found.into())
}
