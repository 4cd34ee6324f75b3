//! Tells an author's own words from the quote and the signature around them.

/// Each is a whole line, after which a mail has only its sender's name and address.
const SIGN_OFFS: [&str; 10] = [
    "--",
    "thanks",
    "thank you",
    "many thanks",
    "cheers",
    "best",
    "regards",
    "best regards",
    "kind regards",
    "谢谢",
];
const FOOTERS: [&str; 2] = ["Sent from my ", "Get Outlook for "];

/// The lines that are not empty, quoted with `>`, the introduction of such a quote, or part of a signature.
pub fn own_lines(text: &str) -> Vec<&str> {
    let (mut own, mut is_in_quote) = (Vec::new(), false);
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let is_quoted = line.starts_with('>');
        if is_quoted && !is_in_quote {
            own.truncate(own.len() - introduction(&own));
            // In Slack this quotes all that follows.
            if line.starts_with(">>>") {
                break;
            }
        } else if !is_quoted && !own.is_empty() && begins_signature(line) {
            break;
        } else if !is_quoted {
            own.push(line);
        }
        is_in_quote = is_quoted;
    }
    own
}

/// How many of the last lines are an "On Monday, … wrote:". Mail programs may wrap it once.
fn introduction(lines: &[&str]) -> usize {
    let is_dated = |line: &str| line.chars().filter(char::is_ascii_digit).count() >= 4;
    let ends = |line: &str| line.ends_with([':', '：']);
    match lines {
        [.., first, last] if first.starts_with("On ") && is_dated(first) && last.ends_with("wrote:") => 2,
        [.., last] if last.ends_with(" wrote:") || ends(last) && is_dated(last) && last.contains('@') => 1,
        _ => 0,
    }
}

fn begins_signature(line: &str) -> bool {
    let words = line.trim_end_matches([',', '.', '!', '，', '。', '！']);
    SIGN_OFFS.iter().any(|sign_off| sign_off.eq_ignore_ascii_case(words))
        || FOOTERS.iter().any(|footer| line.starts_with(footer))
}
