//! Checks that a 2xx media reply holds what was requested, and measures it for billing.

use std::{mem, sync::Arc};

use http::{HeaderMap, header::CONTENT_TYPE};

use super::{Media, MediaCodec, rerank::Ranking};
use crate::classify;
use crate::error::{ApiError, Failure, Result};
use crate::model::{Charges, Usage};
use crate::stream::{CheckedRelay, Progress, Relay};
use crate::wire::json::{Index, Json};
use crate::wire::sse;

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
const TEXT: &str = "text/plain; charset=utf-8";
const BYTES: &str = "application/octet-stream";
/// A file is buffered up to this size, so that a short file that is truncated can still fail over.
const MAX_HELD_FILE_BYTES: usize = 4 << 20;
/// The only file types passed on to clients, so that a provider can't serve a web page from Waypost's origin.
#[rustfmt::skip]
const FILE_TYPES: [&str; 18] = [
    "audio/mpeg", "audio/mp3", "audio/mp4", "audio/aac", "audio/flac", "audio/ogg", "audio/opus", "audio/pcm",
    "audio/wav", "audio/x-wav", "audio/webm", "video/mp4", "video/webm", "video/quicktime", "image/png", "image/jpeg",
    "image/webp", "image/gif",
];

pub(crate) struct ExpectedReply {
    pub media: Media,
    pub codec: Arc<dyn MediaCodec>,
    /// The billable units estimated from the request, for a reply that reports none.
    pub units: u64,
    pub wants_text: bool,
    pub is_priced_by_token: bool,
    pub ranking: Option<Ranking>,
}

/// The usage that a reply reports.
#[derive(Default)]
struct Reported {
    usage: Option<Usage>,
    units: Option<u64>,
}

impl ExpectedReply {
    pub(crate) fn relay(self, headers: &HeaderMap) -> Box<dyn Relay> {
        let declared_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let declared_type = declared_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let relay = MediaRelay { expected: self, declared_type, body: Vec::new(), progress: Progress::default() };
        CheckedRelay::boxed(relay)
    }

    fn read(&self, declared_type: &str, body: &[u8]) -> Result<(&'static str, Reported)> {
        let text = str::from_utf8(body).unwrap_or_default();
        let mut index = Index::default();
        let json = index.read(text).unwrap_or_default();
        let is_page = declared_type == "text/html";
        let read = match self.media {
            _ if declared_type == EVENTS => Some((EVENTS, read_events(text)?)),
            Media::Speech | Media::VideoContent => (!body.is_empty() && !is_page && !json.is_object())
                .then(|| (file_type(declared_type), Reported::default())),
            Media::Transcription | Media::Translation if json.get("text").is_string() => Some((JSON, reported(json))),
            // The body may be empty, because that is the transcript of silence.
            Media::Transcription | Media::Translation => {
                (self.wants_text && !is_page && !json.is_object()).then(|| (TEXT, Reported::default()))
            }
            Media::Image | Media::ImageEdit => {
                let images = json.get("data").items().count() as u64;
                (images > 0).then(|| (JSON, Reported { units: Some(images), ..reported(json) }))
            }
            Media::Video => json.get("id").is_string().then(|| (JSON, reported(json))),
            Media::Rerank => Some((JSON, reported_for_rerank(json))),
            Media::Moderation => json.get("results").first().is_object().then(|| (JSON, reported(json))),
            Media::VideoStatus => json.get("status").is_string().then(|| (JSON, Reported::default())),
        };
        read.ok_or_else(|| classify::no_answer(text))
    }

    /// Whether the reply is a file that the client gets byte for byte.
    fn is_file(&self, declared_type: &str) -> bool {
        let is_text = declared_type.starts_with("text/") || declared_type.contains("json");
        matches!(self.media, Media::Speech | Media::VideoContent) && !is_text && !self.codec.translates()
    }

    /// Leaves `usage` as `None` where the cost is a guess, so that the bill is marked as an estimate.
    fn progress(&self, content_type: &'static str, reported: Reported, bytes: usize) -> Progress {
        let is_transcript = matches!(self.media, Media::Transcription | Media::Translation);
        let is_guess = self.is_priced_by_token || (is_transcript && reported.units.is_none());
        Progress {
            committed: true,
            events: 1,
            done: true,
            usage: reported.usage.or((!is_guess || self.media.is_follow_up()).then(Usage::default)),
            content_bytes: if is_transcript { bytes as u64 } else { 0 },
            units: reported.units.unwrap_or(self.units),
            content_type: Some(content_type),
            ..Progress::default()
        }
    }
}

fn file_type(declared_type: &str) -> &'static str {
    FILE_TYPES.into_iter().find(|kind| *kind == declared_type).unwrap_or(BYTES)
}

fn reported(reply: Json<'_>) -> Reported {
    let usage = reply.get("usage");
    let input = usage.get("input_tokens").or(usage.get("prompt_tokens")).u64();
    let output = usage.get("output_tokens").or(usage.get("completion_tokens")).u64().unwrap_or_default();
    let mut charges = Charges::default();
    charges.read(usage);
    // A media model's token prices already cover its media tokens, so no surcharge applies.
    charges.media_tokens = [0; 2];
    let input = input.or((charges.reported > 0).then_some(0));
    Reported {
        usage: input.map(|input| Usage { input, output, charges, ..Usage::default() }),
        units: seconds(usage.get("seconds").or(reply.get("duration")).or(reply.get("seconds"))),
    }
}

fn reported_for_rerank(reply: Json<'_>) -> Reported {
    let total = reply.get("usage").get("total_tokens").u64().map(|input| Usage { input, ..Usage::default() });
    Reported {
        usage: reported(reply).usage.or(total),
        units: reply.get("meta").get("billed_units").get("search_units").u64(),
    }
}

/// A number, or a string that holds one, rounded up.
pub(crate) fn seconds(value: Json<'_>) -> Option<u64> {
    let seconds = value.f64().or_else(|| value.tag().parse().ok())?;
    (seconds.is_finite() && seconds >= 0.0).then(|| seconds.ceil() as u64)
}

fn read_events(events: &str) -> Result<Reported> {
    let (mut index, mut all, mut is_complete) = (Index::default(), Reported::default(), false);
    let mut read = |event: sse::Event<'_>| {
        let data = event.data.trim();
        let event = index.read(data).unwrap_or_default();
        let kind = event.get("type").tag();
        if kind == "error" || event.get("error").some().is_some() {
            return Err(classify::inside_success(data));
        }
        is_complete = data == "[DONE]" || kind.ends_with(".done") || kind.ends_with(".completed");
        let Reported { usage, units } = reported(event);
        all = Reported { usage: usage.or(all.usage), units: units.or(all.units) };
        Ok(())
    };
    let mut parser = sse::Parser::default();
    parser.push(events.as_bytes(), &mut read)?;
    parser.finish(read)?;
    if is_complete { Ok(all) } else { Err(Failure::unfinished()) }
}

struct MediaRelay {
    expected: ExpectedReply,
    declared_type: String,
    body: Vec<u8>,
    progress: Progress,
}

impl Relay for MediaRelay {
    fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if self.progress.committed {
            out.extend_from_slice(chunk);
            self.progress.saw_content();
            return Ok(());
        }
        self.body.extend_from_slice(chunk);
        if self.body.len() > MAX_HELD_FILE_BYTES && self.expected.is_file(&self.declared_type) {
            out.append(&mut mem::take(&mut self.body));
            let whole = self.expected.progress(file_type(&self.declared_type), Reported::default(), 0);
            self.progress = Progress { done: false, ..whole };
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.progress.committed {
            self.progress.done = true;
            return Ok(());
        }
        let mut body = self.expected.codec.decode(mem::take(&mut self.body))?;
        if let Some(ranking) = &self.expected.ranking {
            body = ranking.apply(body)?;
        }
        let (content_type, reported) = self.expected.read(&self.declared_type, &body)?;
        self.progress = self.expected.progress(content_type, reported, body.len());
        // Move the buffer where possible, because a video is too large to copy needlessly.
        if out.is_empty() {
            *out = body;
        } else {
            out.append(&mut body);
        }
        Ok(())
    }

    /// An error can't be written into a file, so Waypost drops the client's connection instead.
    fn fail(&mut self, _: &ApiError, _: &mut Vec<u8>) {}

    fn progress(&self) -> Progress {
        self.progress
    }
}
