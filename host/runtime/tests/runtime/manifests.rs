use reeve_runtime::{Manifest, Scheme, Style, World};

const CHANNEL: &str = r#"format = 1
name = "forge"
version = "1.2.0"
world = "channel"
description = "Comments on a forge"

[channel]
style = "document"
url = "https://forge.example"
longest_message = 65536

[channel.signature]
scheme = "hmac-sha256-hex"
header = "X-Signature"
prefix = "sha256="
secret = "webhook_secret"

[channel.credentials]
token = "Authorization: Bearer {secret}"
"#;

#[test]
fn a_channel_declares_its_secrets_as_data() {
    let Manifest { world, channel, .. } = Manifest::parse(CHANNEL).unwrap();
    assert_eq!((world, channel.style), (World::Channel, Style::Document));
    assert_eq!(channel.sends, ["reply"]);
    assert_eq!(channel.secrets().collect::<Vec<_>>(), ["webhook_secret", "token"]);
    let token = channel.credentials["token"].header.as_ref().unwrap();
    assert_eq!((token.name.as_str(), token.value("abc").as_str()), ("Authorization", "Bearer abc"));
    assert_eq!(channel.signature.unwrap().scheme, Scheme::HmacSha256Hex);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let saved = format!("\u{feff}{}", CHANNEL.replace('\n', "\r\n"));
    assert_eq!(Manifest::parse(&saved).unwrap(), Manifest::parse(CHANNEL).unwrap());
}

#[test]
fn a_faulty_manifest_is_refused_with_the_cause() {
    for (from, to, words) in [
        ("format = 1", "format = 2\nfuture = true", "format 2"),
        ("format = 1", "", "missing field `format`"),
        ("prefix", "prefx", "line 15"),
        ("hmac-sha256-hex", "none", "hmac-sha256-hex"),
        ("{secret}", "{token}", "Bearer {secret}"),
        ("65536", "0", "nonzero"),
        ("world = \"channel\"", "world = \"filter\"", "a filter has no `[channel]`"),
    ] {
        let error = Manifest::parse(&CHANNEL.replace(from, to)).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}
