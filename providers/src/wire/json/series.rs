//! Indexes a series of similar JSON documents, such as a stream's events, by updating the previous index.

use super::{Index, Json, Unreadable, token};

/// The largest document that is kept for comparison. Deltas are shorter, and larger events don't repeat.
const MAX_KEPT_BYTES: usize = 1024;
const MAX_DIFFERENCES: usize = 6;

/// Most events differ from the previous one only in a few strings and numbers, so only those are scanned.
#[derive(Default)]
pub(crate) struct Series {
    /// The document that `index` describes, or empty.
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

    /// Updates the index for `text`. If more than scalars differ, it returns `None` and leaves the index invalid.
    fn follow(&mut self, text: &[u8]) -> Option<()> {
        // `old` is the unmatched rest of the previous document, and `at` is the corresponding offset in `text`.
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
