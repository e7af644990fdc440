//! Keeps the start and the end of a command's output, where the cause and the result usually are.

use std::collections::VecDeque;

#[derive(Default)]
pub(crate) struct BoundedOutput {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl BoundedOutput {
    const HALF_BYTES: usize = 24 << 10;

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(Self::HALF_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(Self::HALF_BYTES);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    pub(crate) fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes were left out.]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }

    /// Bounds another plugin's output. Text that is about the right size already, note included, is left as it is.
    pub(crate) fn bound(text: String) -> String {
        if text.chars().count() <= 2 * Self::HALF_BYTES + 1024 {
            return text;
        }
        let mut output = Self::default();
        output.push(text.as_bytes());
        output.into_text()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_middle_is_left_out_once() {
        let text = BoundedOutput::bound(format!("start{}end", "x".repeat(1 << 20)));
        assert!(text.starts_with("start") && text.ends_with("end") && text.contains("[999432 bytes were left out.]"));
        assert_eq!(BoundedOutput::bound(text.clone()), text);
    }
}
