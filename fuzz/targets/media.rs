//! The input is a media request, `~`, and the provider's reply. Everything labelled as JSON must be valid JSON.
#![no_main]

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, header::CONTENT_TYPE};
use libfuzzer_sys::fuzz_target;
use waypost_fuzz::{assert_json, dialects, pick, prepare};
use waypost_providers::media::{Compatible, Part, Upload};
use waypost_providers::{Inbound, media::Media::*};

const JSON: &str = "application/json";

fuzz_target!(|input: &[u8]| {
    let [media, stated, rest @ ..] = input else { return };
    let media = pick(&[Speech, Transcription, Translation, Image, ImageEdit, Video], *media);
    let (request, reply) = rest.split_at(rest.iter().position(|byte| *byte == b'~').map_or(0, |at| at + 1));
    let request = request.strip_suffix(b"~").unwrap_or_default();
    let upload = if request.starts_with(b"{") { Upload::Json(request.to_vec().into()) } else { form(request) };
    let codecs = vec![("chat_completions".to_owned(), Arc::new(Compatible) as _)];
    let Ok(inbound) = Inbound::media(media, upload, codecs) else { return };
    let Ok(prepared) = prepare(&inbound, &dialects()[0], 0) else { return };
    if prepared.headers[CONTENT_TYPE] == JSON {
        assert_json(&prepared.body);
    }

    let stated = HeaderValue::from_static(pick(&[JSON, "text/event-stream", "audio/mpeg", "text/html"], *stated));
    let (mut relay, mut out) = (prepared.reader.relay(&HeaderMap::from_iter([(CONTENT_TYPE, stated)])), Vec::new());
    if relay.push(reply, &mut out).and_then(|()| relay.finish(&mut out)).is_ok() {
        assert_eq!(out, reply);
        if relay.progress().content_type == Some(JSON) {
            assert_json(&out);
        }
    }
});

/// Builds a form from lines of `name=value`. A value that starts with `@` is a file.
fn form(lines: &[u8]) -> Upload {
    let part = |(name, value): (&str, &str)| Part {
        name: name.to_owned(),
        file_name: value.strip_prefix('@').map(str::to_owned),
        content_type: None,
        bytes: value.to_owned().into(),
    };
    Upload::Form(String::from_utf8_lossy(lines).lines().filter_map(|line| line.split_once('=')).map(part).collect())
}
