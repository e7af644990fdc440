//! Compares the JSON reader with `serde_json`. The cases are seeded, so a failure is reproducible.

use fastrand::Rng;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Index, Json, Series, Unreadable};

const WORDS: [&str; 11] = ["null", "true", "false", "0", "-0", "7", "99", "1.50", "-2e9", "3E+400", "0.1e-2"];
const PIECES: [&str; 12] =
    ["a", "n", "é🙂", "plain text, ", r"\\", r"\\\\", r#"\""#, r"\n", r"\t\r\b\f\/", r"\u00e9", r"\uD83D", "]}\u{7f}"];
const MARKS: [char; 24] = [
    '"', '\\', '{', '}', '[', ']', ',', ':', ' ', '\n', '\0', '\u{c}', '\u{1f}', '0', '1', '-', '+', '.', 'e', 'u',
    'n', 'x', 'é', '\u{a0}',
];

fn string(rng: &mut Rng) -> String {
    let most = [2, 6, 60][rng.usize(..3)];
    format!("\"{}\"", (0..rng.usize(..most)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect::<String>())
}

fn document(rng: &mut Rng, depth: u8) -> String {
    let (space, count) = (["", "", "", " ", "\r\n\t"][rng.usize(..5)], rng.usize(..4));
    let value = match rng.u8(..if depth == 0 { 2 } else { 6 }) {
        0 => WORDS[rng.usize(..WORDS.len())].into(),
        1 => string(rng),
        2 | 3 => format!("[{space}{}]", (0..count).map(|_| document(rng, depth - 1)).collect::<Vec<_>>().join(",")),
        _ => {
            let fields = (0..count).map(|_| format!("{space}{}{space}:{}", string(rng), document(rng, depth - 1)));
            format!("{{{}{space}}}", fields.collect::<Vec<_>>().join(","))
        }
    };
    format!("{space}{value}{space}")
}

/// Adds, removes or replaces a character, or cuts the text short.
fn damage(text: &str, rng: &mut Rng) -> String {
    let (head, tail) = text.split_at(text.floor_char_boundary(rng.usize(..=text.len())));
    let (mark, rest) = (MARKS[rng.usize(..MARKS.len())], &tail[tail.ceil_char_boundary(1)..]);
    match rng.u8(..10) {
        0 => head.into(),
        1..4 => format!("{head}{rest}"),
        4..7 => format!("{head}{mark}{rest}"),
        _ => format!("{head}{mark}{tail}"),
    }
}

fn assert_agrees(text: &str, read: Result<Json<'_>, Unreadable>) -> bool {
    let root = match (read, serde_json::from_str::<IgnoredAny>(text)) {
        (Ok(root), Ok(_)) => root,
        (Err(ours), Err(theirs)) if ours.to_string().ends_with(&theirs.to_string()) => return false,
        (ours, theirs) => panic!("{text:?}: {ours:?} but {theirs:?}"),
    };
    assert_eq!(root.raw(), text.trim_ascii());
    for value in root.descendants() {
        assert_eq!(value.nodes[0].has_escapes, value.tag().contains('\\'), "{text:?}");
        assert_eq!(value.nodes[0].lead, value.raw().as_bytes()[0]);
        // An object is checked as the list of its keys and values.
        let parts: Vec<_> = value.fields().flat_map(<[_; 2]>::from).chain(value.items()).map(Json::raw).collect();
        let between = |mark: char| !",: \t\r\n".contains(mark);
        if value.is_array() || value.is_object() {
            let mut rest = &value.raw()[1..value.raw().len() - 1];
            for part in parts {
                rest = rest[rest.find(between).unwrap()..].strip_prefix(part).unwrap();
            }
            assert!(!rest.contains(between), "{text:?}");
        }
        assert_eq!(serde_json::from_str::<&RawValue>(value.raw()).unwrap().get(), value.raw());
    }
    true
}

#[test]
fn a_document_is_read_as_serde_json_reads_it() {
    let (mut rng, mut index) = (Rng::with_seed(4), Index::default());
    for _ in 0..1500 {
        let text = document(&mut rng, 3);
        assert!(assert_agrees(&text, index.read(&text)));
        for _ in 0..8 {
            let text = damage(&text, &mut rng);
            assert_agrees(&text, index.read(&text));
        }
    }
}

#[test]
fn so_is_one_that_follows_another_like_it() {
    let (mut rng, mut series) = (Rng::with_seed(5), Series::default());
    for _ in 0..1000 {
        let mut last = document(&mut rng, 2);
        for _ in 0..16 {
            series.read(&last).unwrap();
            let text = (0..rng.u8(..4)).fold(last.clone(), |text, _| damage(&text, &mut rng));
            if assert_agrees(&text, series.read(&text)) {
                last = text;
            } else {
                assert!(series.read(&text).is_err());
            }
        }
    }
}

#[test]
fn an_escape_is_checked_wherever_a_block_ends() {
    let escapes = [r"\\", r#"\""#, r#"\\\""#, r"\n", r"\t", r"\u00e9", r"\", r"\x", r"\u00g9", r"\u0", "\\\n", "\t"];
    for (escape, length) in escapes.into_iter().flat_map(|escape| (0..170).map(move |length| (escape, length))) {
        for ending in ["", "\"", "b\"", "\" "] {
            let text = format!("\"{}{escape}{ending}", "a".repeat(length));
            assert_agrees(&text, Index::default().read(&text));
        }
    }
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Index::default().read(&nested(256)).is_ok());
    assert!(matches!(Index::default().read(&nested(257)), Err(Unreadable::TooDeep)));
}
