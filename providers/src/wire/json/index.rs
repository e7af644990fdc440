//! Validates a JSON document and records the byte range of each value.

use std::ops::Range;

use serde::de::{Error, IgnoredAny};

use super::{Json, token};

const MAX_DEPTH: usize = 256;
const MAX_VALUES: usize = 4 << 20;
/// In a long conversation. It sizes the index, so that it is seldom grown and copied.
const USUAL_BYTES_A_VALUE: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("it is over 4 GiB, or holds more than {MAX_VALUES} keys and values")]
    TooLarge,
}

/// A key or a value. A container's node is followed by those of its contents.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub start: u32,
    pub end: u32,
    /// The number of nodes in this subtree, including this one.
    pub count: u32,
    /// The first byte, which tells the type.
    pub lead: u8,
    pub has_escapes: bool,
}

impl Node {
    pub(super) fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The positions of one document's values. It can be used again for the next document.
#[derive(Clone, Debug, Default)]
pub struct Index {
    nodes: Vec<Node>,
}

impl Index {
    pub fn read<'a>(&'a mut self, text: &'a str) -> Result<Json<'a>, Unreadable> {
        self.nodes.clear();
        u32::try_from(text.len()).map_err(|_| Unreadable::TooLarge)?;
        self.nodes.reserve((text.len() / USUAL_BYTES_A_VALUE).clamp(48, 8192));
        match (Scanner { text: text.as_bytes(), at: 0, nodes: &mut self.nodes }).document() {
            Ok(()) => Ok(self.root(text)),
            Err(ScanError::TooDeep) => Err(Unreadable::TooDeep),
            Err(ScanError::TooLarge) => Err(Unreadable::TooLarge),
            Err(ScanError::Syntax) => Err(explain(text).into()),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(self.nodes.as_slice())
    }

    /// `text` must be the document that was last read.
    pub(crate) fn root<'a>(&'a self, text: &'a str) -> Json<'a> {
        Json { source: text, nodes: &self.nodes }
    }

    /// The last node that starts at or before `position`, and its index.
    pub(super) fn last_from(&self, position: usize) -> Option<(usize, Node)> {
        self.nodes.iter().copied().enumerate().rfind(|(_, node)| node.start as usize <= position)
    }

    /// Replaces one scalar's node, and shifts the offsets of everything after it.
    pub(super) fn replace(&mut self, token: usize, lead: u8, end: usize, has_escapes: bool) {
        let old_end = self.nodes[token].end;
        let shift = (end as u32).wrapping_sub(old_end);
        self.nodes[token] = Node { lead, has_escapes, ..self.nodes[token] };
        if shift != 0 {
            let moved = |position: u32| if position < old_end { position } else { position.wrapping_add(shift) };
            self.nodes.iter_mut().for_each(|node| (node.start, node.end) = (moved(node.start), moved(node.end)));
        }
    }
}

/// The scanner gives no error details, so parse again with `serde_json`, which rejects the same texts.
fn explain(text: &str) -> serde_json::Error {
    serde_json::from_str::<IgnoredAny>(text).err().unwrap_or_else(|| Error::custom("it is malformed"))
}

enum ScanError {
    Syntax,
    TooDeep,
    TooLarge,
}

/// Checks a document and records its nodes, in one pass.
struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
    nodes: &'a mut Vec<Node>,
}

impl Scanner<'_> {
    fn document(mut self) -> Result<(), ScanError> {
        self.value(0)?;
        if self.peek().is_none() { Ok(()) } else { Err(ScanError::Syntax) }
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<(), ScanError> {
        match self.peek() {
            Some(b'{') => self.container(b'}', depth + 1),
            Some(b'[') => self.container(b']', depth + 1),
            _ => self.scalar(),
        }
    }

    fn container(&mut self, closer: u8, depth: usize) -> Result<(), ScanError> {
        if depth > MAX_DEPTH {
            return Err(ScanError::TooDeep);
        }
        let node = self.nodes.len();
        self.push(self.at + 1, false)?;
        while !self.skip(closer) {
            if self.nodes.len() > node + 1 {
                self.require(b',')?;
            }
            if closer == b'}' {
                if self.peek() != Some(b'"') {
                    return Err(ScanError::Syntax);
                }
                self.scalar()?;
                self.require(b':')?;
            }
            self.value(depth)?;
        }
        (self.nodes[node].end, self.nodes[node].count) = (self.at as u32, (self.nodes.len() - node) as u32);
        Ok(())
    }

    #[inline(always)]
    fn scalar(&mut self) -> Result<(), ScanError> {
        let (end, has_escapes) = token::scalar(self.text, self.at).ok_or(ScanError::Syntax)?;
        self.push(end, has_escapes)
    }

    /// Records a node from the current position to `end`, and advances to `end`.
    #[inline(always)]
    fn push(&mut self, end: usize, has_escapes: bool) -> Result<(), ScanError> {
        if self.nodes.len() == MAX_VALUES {
            return Err(ScanError::TooLarge);
        }
        let lead = self.text[self.at];
        self.nodes.push(Node { start: self.at as u32, end: end as u32, count: 1, lead, has_escapes });
        self.at = end;
        Ok(())
    }

    fn require(&mut self, mark: u8) -> Result<(), ScanError> {
        if self.skip(mark) { Ok(()) } else { Err(ScanError::Syntax) }
    }

    fn skip(&mut self, mark: u8) -> bool {
        let is_next = self.peek() == Some(mark);
        if is_next {
            self.at += 1;
        }
        is_next
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                control => return Some(control),
            }
        }
    }
}
