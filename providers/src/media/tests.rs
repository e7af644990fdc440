use std::sync::Arc;

use http::{HeaderMap, HeaderValue, header::CONTENT_TYPE};

use super::*;
use crate::{Api, Inbound, Prepared, Progress, tests::Provider};

fn prepare(media: Media, upload: Upload) -> Result<Prepared> {
    let inbound = Inbound::media(media, upload, vec![("chat_completions".into(), Arc::new(Compatible))]).unwrap();
    Provider { credential: "first", model: "chosen", ..Provider::speaking(Api::Chat) }.prepare_parsed(&inbound)
}

fn read(media: Media, content_type: &'static str, body: &str) -> Result<Progress> {
    let prepared = prepare(media, Upload::Json(r#"{"input": "héllo", "prompt": "p"}"#.into()))?;
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
    let (mut relay, mut out) = (prepared.reader.relay(&headers), Vec::new());
    relay.push(body.as_bytes(), &mut out)?;
    relay.finish(&mut out).map(|()| relay.progress())
}

fn part(name: &str, file_name: Option<&str>, text: &'static str) -> Part {
    Part { name: name.into(), file_name: file_name.map(Into::into), content_type: None, bytes: text.into() }
}

#[test]
fn a_success_that_holds_no_media_is_a_failure() {
    for (media, content_type, body) in [
        (Media::Speech, "audio/mpeg", ""),
        (Media::Speech, "audio/mpeg", r#"{"error": {"message": "busy"}}"#),
        (Media::Speech, "text/html", "<p>Sign in</p>"),
        (Media::Transcription, "text/plain", "not the JSON that was asked for"),
        (Media::Transcription, "text/event-stream", "data: {\"type\": \"transcript.text.delta\"}\n\n"),
        (Media::Image, "application/json", r#"{"data": []}"#),
        (Media::Image, "text/event-stream", "data: {\"type\": \"error\"}\n\ndata: [DONE]\n\n"),
        (Media::Video, "application/json", "{}"),
    ] {
        assert!(read(media, content_type, body).is_err(), "{media:?} {body}");
    }
}

#[test]
fn units_come_from_the_reply_before_the_request_and_a_guess_has_no_usage() {
    for (media, body, units, is_guess) in [
        (Media::Speech, "ID3", 5, false),
        (Media::Transcription, r#"{"text": "", "usage": {"type": "duration", "seconds": 8.2}}"#, 9, false),
        (Media::Transcription, r#"{"text": ""}"#, 1, true),
        (Media::Image, r#"{"data": [{}, {}]}"#, 2, false),
        (Media::Video, r#"{"id": "v", "seconds": "12"}"#, 12, false),
    ] {
        let progress = read(media, "application/json", body).unwrap();
        assert_eq!((progress.units, progress.usage.is_none()), (units, is_guess), "{body}");
    }
}

#[test]
fn a_type_that_a_browser_would_run_is_not_passed_on() {
    let type_of = |stated| read(Media::Speech, stated, "<svg/>").unwrap().content_type.unwrap();
    assert_eq!([type_of("Audio/WAV; rate=8000"), type_of("image/svg+xml")], ["audio/wav", "application/octet-stream"]);
}

#[test]
fn a_form_has_one_model_and_its_names_stay_names() {
    let parts = vec![
        part("model", None, "asked"),
        part("model", Some("smuggled"), "other"),
        part("include[]", None, "a"),
        part("file", Some("a\"\r\nb.wav"), "RIFF"),
    ];
    let body = prepare(Media::Transcription, Upload::Form(parts)).unwrap().body;
    let lines: Vec<_> = str::from_utf8(&body).unwrap().lines().filter(|line| !line.starts_with("--")).collect();
    assert_eq!(
        lines.concat().replace("Content-Disposition: form-data;", ""),
        r#" name="model"chosen name="include[]"a name="file"; filename="a%22%0D%0Ab.wav"RIFF"#
    );
}

#[test]
fn a_count_that_is_given_twice_is_refused() {
    let parts = vec![part("prompt", None, "p"), part("n", None, "1"), part("n", None, "10")];
    assert_eq!(Inbound::media(Media::ImageEdit, Upload::Form(parts), Vec::new()).err().unwrap().param, Some("n"));
}

#[test]
fn a_follow_up_needs_its_own_credential_and_a_plain_id() {
    let path = |id: &str, credential: &str| {
        let job = Job { id: id.into(), credential: credential.into(), variant: Some("thumbnail".into()) };
        prepare(Media::VideoContent, Upload::FollowUp(job)).ok().map(|prepared| prepared.path)
    };
    assert_eq!(path("v_1", "first").unwrap(), "/videos/v_1/content?variant=thumbnail");
    assert_eq!([path("v_1", "second"), path("..", "first"), path("a/b", "first")], [None, None, None]);
}
