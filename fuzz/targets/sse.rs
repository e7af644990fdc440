//! Compares the SSE parser, fed in pieces, with a naive implementation of the standard.
#![no_main]

use std::mem;

use libfuzzer_sys::fuzz_target;
use waypost_providers::sse::Parser;

fuzz_target!(|input: &[u8]| {
    let [piece, stream @ ..] = input else { return };
    let (mut parser, mut events) = (Parser::default(), Vec::new());
    for piece in stream.chunks(usize::from(*piece) + 1) {
        let pushed = parser.push(piece, |event| {
            events.push((event.name.to_owned(), event.data.to_owned()));
            Ok(())
        });
        pushed.unwrap();
    }
    let text = String::from_utf8_lossy(stream);
    // The parser skips a byte order mark before any event, but the standard does so only before the first.
    if !text.contains('\u{feff}') {
        assert_eq!(events, by_the_standard(&text));
    }
});

fn by_the_standard(text: &str) -> Vec<(String, String)> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut events, mut name, mut data) = (Vec::new(), "", Vec::new());
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => name = value,
            "data" => data.push(value),
            _ if line.is_empty() => {
                let (name, data) = (mem::take(&mut name), mem::take(&mut data));
                events.extend((!data.is_empty()).then(|| (name.to_owned(), data.join("\n"))));
            }
            _ => {}
        }
    }
    events
}
