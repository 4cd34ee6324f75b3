use crate::{
    is_binary,
    read::{File, LARGEST_FILE},
};
use reeve_sdk::tool::Device;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Write {
    path: String,
    content: String,
}

pub fn write_file(Write { path, content }: Write, device: &Device) -> Result<String, String> {
    check_size(content.len())?;
    device.write(&path, content.as_bytes())?;
    Ok(format!("Wrote {} bytes to {path}.", content.len()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    path: String,
    old: String,
    new: String,
    all: Option<bool>,
}

pub fn edit_file(Edit { path, old, new, all }: Edit, device: &Device) -> Result<String, String> {
    if old.is_empty() {
        return Err("`old` is empty. To make a new file, use `write_file`.".into());
    }
    let mut file = File::open(device, &path)?;
    while file.read_more()? {}
    let text = String::from_utf8(file.bytes).ok().filter(|text| !is_binary(text.as_bytes()));
    let text = text.ok_or("The file is not UTF-8 text, and an edit could damage it. Use `run`.")?;

    let (old, new) = in_line_endings_of(&text, &old, &new);
    if old == new {
        return Err("`old` and `new` are the same, line endings apart.".into());
    }
    let (Some(first), Some(last)) = (text.find(&old), text.rfind(&old)) else {
        return Err(not_found(&text, &old));
    };
    if first != last && all != Some(true) {
        return Err(format!(
            "`old` occurs more than once, first at line {} and last at line {}. Add surrounding lines to make \
             it unique, or set `all`.",
            line_at(&text, first),
            line_at(&text, last)
        ));
    }
    let count = text.matches(&old).count();
    check_size((text.len() - count * old.len()).saturating_add(count.saturating_mul(new.len())))?;
    device.write(&path, text.replace(&old, &new).as_bytes())?;
    Ok(match count {
        1 => format!("Edited {path} at line {}.", line_at(&text, first)),
        _ => format!("Edited {path} in {count} places."),
    })
}

/// Models write LF whatever the file has. The ending that most lines have is tried first.
fn in_line_endings_of(text: &str, old: &str, new: &str) -> (String, String) {
    let ending = |ending| [old, new].map(|part| part.replace("\r\n", "\n").replace('\n', ending));
    let mostly_crlf = text.matches("\r\n").count() * 2 > text.matches('\n').count();
    let (usual, other) = if mostly_crlf { ("\r\n", "\n") } else { ("\n", "\r\n") };
    let spellings = [ending(usual), ending(other)];
    let found = spellings.into_iter().find(|[old, _]| text.contains(old));
    found.unwrap_or_else(|| [old.into(), new.into()]).into()
}

fn not_found(text: &str, old: &str) -> String {
    let opening = old.lines().map(str::trim).find(|line| !line.is_empty());
    match opening.and_then(|opening| text.find(opening)) {
        Some(at) => format!(
            "`old` is not in the file. Its first line is at line {}, but the white space or what follows \
             differs. Read the file there, and copy it exactly.",
            line_at(text, at)
        ),
        None => "`old` is not in the file. Read the file again, and copy the text exactly.".into(),
    }
}

fn line_at(text: &str, position: usize) -> usize {
    1 + text.bytes().take(position).filter(|&byte| byte == b'\n').count()
}

fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > LARGEST_FILE {
        return Err(format!("This tool writes at most {} MiB. Use `run`.", LARGEST_FILE >> 20));
    }
    Ok(())
}
