use crate::{PAGE, is_binary};
use reeve_sdk::tool::Device;
use serde::Deserialize;

/// How far into a file these tools read.
pub const LARGEST_FILE: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
    column: Option<usize>,
}

pub fn read_file(Read { path, offset, limit, column }: Read, device: &Device) -> Result<String, String> {
    let first = offset.unwrap_or(1).max(1);
    let mut file = File::open(device, &path)?;
    if file.bytes.is_empty() {
        return Ok("[The file is empty.]".into());
    }
    if is_binary(&file.bytes) {
        return Ok(format!("[A binary file of {} bytes, which cannot be shown as text.]", file.size));
    }
    let line_start = file.find_line(first)?;
    let start = line_start.saturating_add(column.unwrap_or(0));
    while file.bytes.len() <= start.saturating_add(PAGE) && file.read_more()? {}
    let skipped = file.bytes.get(line_start..start).filter(|skipped| !skipped.contains(&b'\n'));
    if skipped.is_none() {
        return Err(format!("Line {first} is shorter than that `column`."));
    }

    let start = character_start(&file.bytes, start).max(line_start);
    let shown = page(&file.bytes[start..], limit.filter(|&lines| lines > 0).unwrap_or(usize::MAX));
    let mut text = String::from_utf8_lossy(shown).into_owned();
    let end = start + shown.len();
    let next = first + shown.iter().filter(|&&byte| byte == b'\n').count();
    if (end as u64) < file.size {
        text += &if next > first {
            format!(
                "[Lines {first} to {} of a file of {} bytes. Go on with offset={next}.]",
                next - 1,
                file.size
            )
        } else {
            format!("\n[Line {first} is cut here. Go on with offset={first}, column={}.]", end - line_start)
        };
    }
    Ok(text)
}

/// Whole lines, or the start of one that alone is too long.
fn page(rest: &[u8], lines: usize) -> &[u8] {
    // Each byte that is not UTF-8 is shown as a character of three.
    let valid = str::from_utf8(&rest[..character_start(rest, PAGE)]).is_ok();
    let room = if valid { PAGE } else { PAGE / 3 };
    let mut end = 0;
    for line in rest.split_inclusive(|&byte| byte == b'\n').take(lines) {
        if end + line.len() > room {
            break;
        }
        end += line.len();
    }
    &rest[..if end == 0 { character_start(rest, room) } else { end }]
}

fn character_start(bytes: &[u8], at: usize) -> usize {
    let at = at.min(bytes.len());
    let continues = |index: &usize| bytes.get(*index).is_some_and(|byte| byte & 0xC0 == 0x80);
    (at.saturating_sub(3)..=at).rev().find(|index| !continues(index)).unwrap_or(at)
}

/// The start of a file, read no further than needed.
pub struct File<'a> {
    device: &'a Device,
    path: &'a str,
    pub bytes: Vec<u8>,
    size: u64,
}

impl<'a> File<'a> {
    pub fn open(device: &'a Device, path: &'a str) -> Result<Self, String> {
        let chunk = device.read(path, 0, 64 << 10)?;
        Ok(Self { device, path, bytes: chunk.bytes, size: chunk.size })
    }

    /// False at the end of the file.
    pub fn read_more(&mut self) -> Result<bool, String> {
        let position = self.bytes.len();
        if position as u64 >= self.size {
            return Ok(false);
        }
        if position >= LARGEST_FILE {
            let most = LARGEST_FILE >> 20;
            return Err(format!(
                "This tool reads only the first {most} MiB of a file. Use `run` for this one."
            ));
        }
        let chunk =
            self.device.read(self.path, position as u64, (LARGEST_FILE - position).min(1 << 20) as u64)?;
        if chunk.size < self.size || chunk.bytes.is_empty() {
            return Err("The file changed while it was being read. Try again.".into());
        }
        self.size = chunk.size;
        self.bytes.extend(chunk.bytes);
        Ok(true)
    }

    /// Where a line starts. The first is 1.
    fn find_line(&mut self, wanted: usize) -> Result<usize, String> {
        let (mut line, mut position) = (1, 0);
        loop {
            if position == self.bytes.len() && !self.read_more()? {
                let lines = line - usize::from(self.bytes.ends_with(b"\n"));
                return Err(format!("The file ends at line {lines}."));
            }
            if line == wanted {
                return Ok(position);
            }
            line += usize::from(self.bytes[position] == b'\n');
            position += 1;
        }
    }
}
