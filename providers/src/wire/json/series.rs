//! Reads documents that come one after another, as the events of a stream do.

use super::{Index, Json, Unreadable, token};

/// What an open stream may hold on to. Deltas are shorter, and nothing else repeats.
const MAX_KEPT_BYTES: usize = 1024;
const MAX_DIFFERENCES: usize = 6;

/// Most events are the last one again, but for a few strings and numbers. Then only those are read.
#[derive(Default)]
pub(crate) struct Series {
    /// The document that the index is of, or nothing.
    last: Vec<u8>,
    index: Index,
}

impl Series {
    pub(crate) fn read<'a>(&'a mut self, text: &'a str) -> Result<Json<'a>, Unreadable> {
        let is_short = text.len() <= MAX_KEPT_BYTES;
        let is_indexed = is_short && self.follow(text.as_bytes()).is_some();
        self.last.clear();
        if !is_indexed {
            self.index.read(text)?;
        }
        if is_short {
            self.last.extend_from_slice(text.as_bytes());
        }
        Ok(self.index.root(text))
    }

    /// Moves the index from the last document to this one. If they differ in more than tokens, it is left spoilt.
    fn follow(&mut self, text: &[u8]) -> Option<()> {
        // What is left of the last document, and where that would start in this one.
        let (mut old, mut at) = (Some(self.last.as_slice()).filter(|last| !last.is_empty())?, 0);
        for _ in 0..=MAX_DIFFERENCES {
            let same = common_prefix(old, &text[at..]);
            if same == old.len() && at + same == text.len() {
                return Some(());
            }
            let (number, node) = self.index.last_from(at + same)?;
            let (span, lead) = (node.span(), *text.get(node.start as usize)?);
            if span.start < at || !matches!((node.lead, lead), (b'"', b'"') | (b'0'..=b'9', b'0'..=b'9')) {
                return None;
            }
            let (end, has_escapes) = token::scalar(text, span.start)?;
            self.index.replace(number, lead, end, has_escapes);
            (old, at) = (old.get(span.end - at..)?, end);
        }
        None
    }
}

fn common_prefix(one: &[u8], other: &[u8]) -> usize {
    let words = one.as_chunks::<16>().0.iter().zip(other.as_chunks::<16>().0);
    let mut same = 0;
    for (one, other) in words {
        let difference = u128::from_le_bytes(*one) ^ u128::from_le_bytes(*other);
        if difference != 0 {
            return same + difference.trailing_zeros() as usize / 8;
        }
        same += 16;
    }
    same + one[same..].iter().zip(&other[same..]).take_while(|(one, other)| one == other).count()
}
