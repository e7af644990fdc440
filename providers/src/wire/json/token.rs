//! Validates a JSON scalar (a string, number, boolean or null), and finds where it ends.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64};

/// Keys and most deltas end within this many 8-byte words, which is too short for SIMD to pay off.
const SHORT_WORDS: usize = 4;
const BLOCK: usize = 64;

/// The end of the value at `start`, and whether it has escapes. `None` if it is a container, or not JSON.
#[inline(always)]
pub(super) fn scalar(text: &[u8], start: usize) -> Option<(usize, bool)> {
    let length = match text.get(start..)? {
        [b'"', ..] => return string(text, start + 1),
        [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => 4,
        [b'f', b'a', b'l', b's', b'e', ..] => 5,
        rest => rest.len() - after_number(rest)?.len(),
    };
    Some((start + length, false))
}

fn after_number(text: &[u8]) -> Option<&[u8]> {
    let mut rest = match text.strip_prefix(b"-").unwrap_or(text) {
        [b'0', rest @ ..] => rest,
        whole => after_digits(whole)?,
    };
    if let [b'.', fraction @ ..] = rest {
        rest = after_digits(fraction)?;
    }
    match rest {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => after_digits(exponent),
        _ => Some(rest),
    }
}

fn after_digits(text: &[u8]) -> Option<&[u8]> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| &text[count..])
}

/// `at` is just after the opening quote.
#[inline(always)]
fn string(text: &[u8], mut at: usize) -> Option<(usize, bool)> {
    for _ in 0..SHORT_WORDS {
        let Some(word) = text[at..].first_chunk() else { break };
        let plain = plain_bytes(*word);
        at += plain;
        match word.get(plain) {
            Some(b'"') => return Some((at + 1, false)),
            Some(_) => break,
            None => {}
        }
    }
    long_string(text, at)
}

/// How many bytes come before the first quote, backslash or control character.
fn plain_bytes(word: [u8; 8]) -> usize {
    let (word, all) = (u64::from_le_bytes(word), |byte| u64::from_le_bytes([byte; 8]));
    // Subtraction sets the top bit of each byte below `limit`. Its borrow corrupts only later bytes.
    let below = |word: u64, limit| word.wrapping_sub(all(limit)) & !word;
    let found = below(word ^ all(b'"'), 1) | below(word ^ all(b'\\'), 1) | below(word, b' ');
    (found & all(0x80)).trailing_zeros() as usize / 8
}

#[inline(never)]
fn long_string(text: &[u8], at: usize) -> Option<(usize, bool)> {
    dispatch!(Level::new(), simd => scan_blocks(simd, text, at))
}

/// Scans 64 bytes at a time with one mask bit per byte, so the many escapes in source code cost no branches.
#[inline(always)]
fn scan_blocks<S: Simd>(simd: S, text: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let (mut all_escaped, mut carry) = (0, 0);
    loop {
        let block = match text[at..].first_chunk::<BLOCK>() {
            Some(bytes) => u8x64::from_slice(simd, bytes),
            None => u8x64::from_slice(simd, &padded(&text[at..])),
        };
        let (quotes, backslashes) = (block.simd_eq(b'"').to_bitmask(), block.simd_eq(b'\\').to_bitmask());
        let leads = escape_leads(backslashes & !carry);
        let escaped = leads << 1 | carry;
        let stops = (quotes & !escaped) | block.simd_lt(b' ').to_bitmask();
        let escaped_inside = escaped & stops.wrapping_sub(1) & !stops;

        let mut unusual = escaped_inside & !(quotes | backslashes | block.simd_eq(b'n').to_bitmask());
        while unusual != 0 {
            is_escape(&text[at + unusual.trailing_zeros() as usize..]).then_some(())?;
            unusual &= unusual - 1;
        }
        all_escaped |= escaped_inside;
        if stops != 0 {
            let stop = at + stops.trailing_zeros() as usize;
            return (text.get(stop) == Some(&b'"')).then_some((stop + 1, all_escaped != 0));
        }
        (at, carry) = (at + BLOCK, leads >> (BLOCK - 1));
    }
}

/// Pads with control characters, so that an unterminated string stops at the padding and is rejected.
fn padded(tail: &[u8]) -> [u8; BLOCK] {
    let mut block = [0; BLOCK];
    block[..tail.len()].copy_from_slice(tail);
    block
}

/// The mask of backslashes that start an escape. In a run of backslashes, that is every second one.
#[inline(always)]
fn escape_leads(mut backslashes: u64) -> u64 {
    loop {
        let pairs = backslashes & backslashes << 1;
        if pairs == 0 {
            return backslashes;
        }
        backslashes ^= 1 << pairs.trailing_zeros();
    }
}

/// Whether `rest` starts with a valid escape, other than those that the masks check. Lone surrogates are valid.
#[inline(always)]
fn is_escape(rest: &[u8]) -> bool {
    match rest {
        [b'u', code @ ..] => code.first_chunk::<4>().is_some_and(|code| code.iter().all(u8::is_ascii_hexdigit)),
        _ => matches!(rest.first(), Some(b'/' | b'b' | b'f' | b'r' | b't')),
    }
}
