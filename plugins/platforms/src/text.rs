//! Escapes text, and splits it into messages that fit.

const MAX_PARTS: usize = 10;
const CUT: &str = "[The rest of this message was too long to send.]";

#[derive(Clone, Copy)]
pub(crate) enum Limit {
    /// UTF-16 code units, which never undercount, however a platform counts characters.
    Utf16(usize),
    JsonBytes(usize),
}

impl Limit {
    fn most(self) -> usize {
        let (Self::Utf16(most) | Self::JsonBytes(most)) = self;
        most
    }

    fn measure(self, text: &str) -> usize {
        let size = |c: char| match (self, c) {
            (Self::Utf16(_), _) => c.len_utf16(),
            (_, '"' | '\\' | '\n') => 2,
            (_, ..' ') => 6,
            _ => c.len_utf8(),
        };
        text.chars().map(size).sum()
    }
}

pub(crate) fn parts(mut text: &str, limit: Limit, escapes: &[(&str, &str)]) -> Vec<String> {
    let mut parts = Vec::new();
    while !text.trim_start().is_empty() {
        if parts.len() == MAX_PARTS {
            parts.push(CUT.to_owned());
            break;
        }
        let part;
        (part, text) = first_part(text, limit, escapes);
        // Platforms refuse a blank message.
        if part.trim().is_empty() { text = text.trim_start() } else { parts.push(part) }
    }
    parts
}

/// Splits off the first message. It ends at a line break in its second half if there is one, and never in an escape.
fn first_part<'a>(mut rest: &'a str, limit: Limit, escapes: &[(&str, &str)]) -> (String, &'a str) {
    let (mut part, mut size, mut line_end) = (String::new(), 0, None);
    while let Some(next) = rest.chars().next() {
        let is_next = |text: &str| rest.get(..text.len()).is_some_and(|start| start.eq_ignore_ascii_case(text));
        let (taken, after) = rest.split_at(next.len_utf8());
        let written = escapes.iter().find(|(text, _)| is_next(text)).map_or(taken, |(_, instead)| instead);
        size += limit.measure(written);
        if size > limit.most() {
            let (length, rest) = line_end.unwrap_or((part.len(), rest));
            part.truncate(length);
            return (part, rest);
        }
        part += written;
        rest = after;
        if next == '\n' && size > limit.most() / 2 {
            line_end = Some((part.len(), rest));
        }
    }
    (part, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_prefers_a_line_and_keeps_characters_and_escapes_whole() {
        assert_eq!(parts("one two\nthree", Limit::Utf16(10), &[]), ["one two\n", "three"]);
        assert_eq!(parts("a😀😀", Limit::Utf16(4), &[]), ["a😀", "😀"]);
        assert_eq!(parts("abc<d", Limit::Utf16(6), &[("<", "&lt;")]), ["abc", "&lt;d"]);
        assert_eq!(parts("\"\u{1}é", Limit::JsonBytes(9), &[]), ["\"\u{1}", "é"]);
    }

    #[test]
    fn an_escape_keeps_the_letters_as_they_were() {
        assert_eq!(parts("<ATTN> <b>", Limit::Utf16(20), &[("<at", "<_")]), ["<_ATTN> <b>"]);
    }

    #[test]
    fn no_part_is_blank_and_a_flood_is_cut_with_a_word() {
        assert_eq!(parts("ab         cd ", Limit::Utf16(2), &[]), ["ab", "cd"]);
        assert_eq!(parts(&"x".repeat(100), Limit::Utf16(2), &[])[MAX_PARTS..], [CUT]);
    }
}
