//! Detects a file's type from its first bytes. Clients often mislabel files, and providers check the label.

use base64::{Engine, prelude::BASE64_STANDARD};

/// Each type's signature, in which `?` stands for any byte.
const SIGNATURES: [(&[u8], &str); 10] = [
    (b"\xff\xd8\xff", "image/jpeg"),
    (b"\x89PNG\r\n\x1a\n", "image/png"),
    (b"GIF87a", "image/gif"),
    (b"GIF89a", "image/gif"),
    (b"RIFF????WEBP", "image/webp"),
    (b"????ftypheic", "image/heic"),
    (b"????ftypavif", "image/avif"),
    (b"%PDF-", "application/pdf"),
    (b"RIFF????WAVE", "audio/wav"),
    (b"fLaC\0", "audio/flac"),
];

/// `base64` is the inside of a JSON string, where a slash may be escaped.
pub(crate) fn of_base64(base64: &str) -> Option<&'static str> {
    let mut head: Vec<u8> = base64.bytes().filter(|byte| *byte != b'\\').take(16).collect();
    head.truncate(head.len() / 4 * 4);
    let head = BASE64_STANDARD.decode(head).ok()?;
    let matches = |signature: &[u8]| {
        head.len() >= signature.len() && signature.iter().zip(&head).all(|(want, got)| *want == b'?' || want == got)
    };
    SIGNATURES.into_iter().find(|(signature, _)| matches(signature)).map(|(_, media_type)| media_type)
}
