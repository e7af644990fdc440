//! Finds how much of a new attempt's text repeats what the client already has.
//!
//! A model that is asked to continue may start at the cut, a few words before it, or from the beginning. Each such
//! start is a candidate, and new text is held until it rules out the wrong ones. Text is removed, never invented.

use crate::client_api::history::continuation::LAST_WORDS_BYTES;
use crate::error::{Failure, Result};
use crate::wire::json::Text;

/// How far before the cut a repeat may start, unless it starts at the very beginning.
const WINDOW_BYTES: usize = 8 << 10;
/// A shorter match may be coincidence, as when `10` is continued with `0`.
const MIN_WORD_CHARS: usize = 3;
/// A match this long counts even in the middle of a word, which matters for scripts without spaces.
const CERTAIN_CHARS: usize = 12;
/// Text that matches this much of the answer's start and then differs is a second answer, and can't be joined.
const RESTART_BYTES: usize = 24;

pub(super) enum Overlap {
    Matching(Box<Matching>),
    /// The number of repeated bytes that remain to be removed.
    Known(usize),
}

pub(super) struct Matching {
    /// The text that the client has, without surrounding white space.
    sent_text: String,
    trailing_space: String,
    is_prefilled: bool,
    new_text: String,
    /// The offsets in `sent_text` where a repeat may start. Each matches the first `checked` bytes of new text.
    starts: Vec<usize>,
    checked: usize,
}

impl Overlap {
    pub(super) fn new(sent_text: &str, is_prefilled: bool) -> Self {
        let (trailing_space, sent_text) =
            (sent_text[sent_text.trim_end().len()..].to_owned(), sent_text.trim().to_owned());
        let begins_word = |at: usize| {
            sent_text[at..].starts_with(char::is_alphanumeric) && !sent_text[..at].ends_with(char::is_alphanumeric)
        };
        let near_the_cut =
            sent_text.char_indices().rev().take_while(|(at, _)| *at > 0 && sent_text.len() - at <= WINDOW_BYTES);
        let starts = (near_the_cut.zip(1..))
            .filter(|&((at, _), chars)| chars >= CERTAIN_CHARS || (chars >= MIN_WORD_CHARS && begins_word(at)))
            .map(|((at, _), _)| at)
            .chain([0])
            .collect();
        let new_text = String::new();
        Self::Matching(Box::new(Matching { sent_text, trailing_space, is_prefilled, new_text, starts, checked: 0 }))
    }

    /// Adds a piece of the new text. Returns whether the overlap is now known.
    pub(super) fn push(&mut self, text: &str) -> Result<bool> {
        if let Self::Matching(matching) = self
            && matching.push(text)
        {
            self.finish()?;
        }
        Ok(matches!(self, Self::Known(_)))
    }

    /// Decides the overlap from the text so far.
    pub(super) fn finish(&mut self) -> Result<()> {
        if let Self::Matching(matching) = self {
            *self = Self::Known(matching.repeated()?);
        }
        Ok(())
    }

    /// Removes the repeated part from a piece. Call it for every piece that was pushed, in order.
    pub(super) fn trim<'a>(&mut self, text: Text<'a>) -> Text<'a> {
        let Self::Known(left @ 1..) = self else { return text };
        let plain = text.into_plain();
        let kept = plain.get(*left..).unwrap_or_default();
        *left -= plain.len() - kept.len();
        Text::plain(kept.to_owned())
    }
}

impl Matching {
    /// Adds a piece of the new text. Returns whether further text could no longer change the result.
    fn push(&mut self, text: &str) -> bool {
        self.new_text += text;
        let (sent_text, words, checked) =
            (self.sent_text.as_bytes(), self.new_text.trim_start().as_bytes(), self.checked);
        let agrees = |start: &usize| sent_text[*start..].iter().zip(words).skip(checked).all(|(old, new)| old == new);
        self.starts.retain(agrees);
        self.checked = words.len();
        // Wait for text beyond each candidate: it decides whether that is a repeat, and how much white space to drop.
        let is_passed = |start: &usize| words.len() > sent_text.len() - start + self.trailing_space.len();
        !words.is_empty() && self.starts.iter().all(is_passed)
    }

    fn repeated(&self) -> Result<usize> {
        let words = self.new_text.trim_start();
        let leading_space = self.new_text.len() - words.len();
        let is_at_word_break = leading_space > 0 || !self.trailing_space.is_empty();
        let is_repeat = |old: &&str| {
            // After `the `, the word `theory` repeats nothing.
            let is_other_word =
                |rest: &str| is_at_word_break && rest.starts_with(char::is_alphanumeric) && !old.contains(' ');
            !old.is_empty() && words.strip_prefix(old).is_some_and(|rest| !is_other_word(rest))
        };
        let repeat =
            self.starts.iter().rev().map(|start| &self.sent_text[*start..]).find(is_repeat).map_or(0, str::len);
        if common_prefix(&self.sent_text, words) >= RESTART_BYTES.max(repeat + 1) {
            return Err(Failure::transient("it began the answer again in other words"));
        }
        // An output limit can end the attempt while it is still repeating the last words that it was asked to.
        let is_unfinished_repeat =
            |start: &usize| (words.len() + 1..=LAST_WORDS_BYTES).contains(&(self.sent_text.len() - start));
        Ok(match repeat {
            0 if words.chars().count() >= CERTAIN_CHARS && self.starts.iter().any(is_unfinished_repeat) => {
                self.new_text.len()
            }
            0 if !self.is_prefilled && !self.sent_text.is_empty() => 0,
            0 => common_prefix(&self.new_text, &self.trailing_space),
            _ => leading_space + repeat + common_prefix(&words[repeat..], &self.trailing_space),
        })
    }
}

fn common_prefix(one: &str, other: &str) -> usize {
    one.chars().zip(other.chars()).take_while(|(one, other)| one == other).map(|(one, _)| one.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Joins the texts, and asserts that feeding the new one a character at a time gives the same result.
    fn joined(sent_text: &str, new: &str, is_prefilled: bool) -> Option<String> {
        let join = |pieces: Vec<String>| {
            let mut overlap = Overlap::new(sent_text, is_prefilled);
            pieces.iter().try_for_each(|piece| overlap.push(piece).map(drop)).and_then(|()| overlap.finish()).ok()?;
            let kept = pieces.iter().map(|piece| overlap.trim(Text::plain(&**piece)).into_plain());
            Some(sent_text.to_owned() + &kept.collect::<String>())
        };
        let whole = join(vec![new.to_owned()]);
        assert_eq!(whole, join(new.chars().map(String::from).collect()), "{sent_text:?} {new:?}");
        whole
    }

    #[test]
    fn repeats_are_left_out_and_nothing_else_is() {
        assert_eq!(joined("\n\n", "\n\nOne", false).unwrap(), "\n\nOne");
        for (sent_text, new, whole) in [
            ("The quick brown", " fox", "The quick brown fox"),
            ("The quick brown", "quick brown fox", "The quick brown fox"),
            ("The quick brown ", "\nThe quick brown fox", "The quick brown fox"),
            ("The quick bro", "brown fox", "The quick brown fox"),
            ("The quick brown", "The quick brown", "The quick brown"),
            ("See the quick brown fox", "the quick brown", "See the quick brown fox"),
            ("A", "A cat", "A cat"),
            ("I like the ", "theory", "I like the theory"),
            ("I like the", " theory", "I like the theory"),
            ("It is 10", "0 metres", "It is 100 metres"),
            ("One.\n", "\nTwo.", "One.\n\nTwo."),
            ("if so:\n  ", "if so:\n    go()", "if so:\n    go()"),
            ("a cat, a dog, a cat", "cat, a dog, a cat, a hen", "a cat, a dog, a cat, a hen"),
            (
                "它说今天的天气很好我们一起去公园",
                "今天的天气很好我们一起去公园散步",
                "它说今天的天气很好我们一起去公园散步",
            ),
            ("The cat sat. ", "The cat ran.", "The cat sat. The cat ran."),
            ("", "All of it", "All of it"),
        ] {
            assert_eq!(joined(sent_text, new, false).as_deref(), Some(whole));
        }
    }

    #[test]
    fn a_prefill_had_no_white_space_at_its_end() {
        assert_eq!(joined("One.\n", "\n\nTwo.", true).as_deref(), Some("One.\n\nTwo."));
    }

    #[test]
    fn a_second_answer_is_not_joined() {
        let sent_text = "The capital of France is Paris, which";
        assert_eq!(joined(sent_text, "The capital of France is the city of Paris.", false), None);
        assert_eq!(joined(sent_text, "The capital of France is Paris", false), None);
    }
}
