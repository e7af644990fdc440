//! Converts Markdown to Telegram's HTML.
//!
//! The only tags are those written here, so a model can't mention anyone by id or hide a link's target.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::text::{self, Limit};

pub(super) struct Part {
    pub(super) html: String,
    pub(super) plain: String,
}

/// Splits the text before it adds tags, so that each message has whole tags. Telegram's limit does not count them.
pub(super) fn parts(markdown: &str, limit: Limit) -> Vec<Part> {
    let mut styled = Styled::default();
    for (event, at) in Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        let (before, source, after) = (&markdown[..at.start], &markdown[at.clone()], &markdown[at.end..]);
        match event {
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) if is_inside_word(before, after) => {
                styled.write(&source[..1], None);
            }
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if is_inside_word(before, after) => {
                styled.write(&source[..2], None);
            }
            Event::Text(text) if is_windows_path(before) && !styled.text.ends_with('\\') => {
                styled.write(&format!("\\{text}"), None);
            }
            event => styled.add(event),
        }
    }
    if styled.text.trim().is_empty() {
        styled.write(markdown, None);
    }
    let mut position = 0;
    let part = |plain: String| {
        // The note that ends a text which was cut is not in that text.
        let Some(start) = styled.text[position..].find(&plain).map(|at| position + at) else {
            return Part { html: escape(&plain), plain };
        };
        position = start + plain.len();
        Part { html: styled.html(start..position), plain }
    };
    text::parts(styled.text.trim_end(), limit, &[]).into_iter().map(part).collect()
}

/// In `2*3*4` and `__init__.py`, the marks are part of the text.
fn is_inside_word(before: &str, after: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric();
    before.ends_with(is_word) || after.strip_prefix('.').unwrap_or(after).starts_with(is_word)
}

/// Whether `before` ends in a path such as `C:\Users\`, whose last backslash Markdown would take for an escape.
fn is_windows_path(before: &str) -> bool {
    const MAX_PATH_BYTES: usize = 260;
    let tail = || &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_PATH_BYTES))..];
    before.ends_with('\\') && tail().rsplit(char::is_whitespace).next().is_some_and(|word| word.contains(":\\"))
}

#[derive(Default)]
struct Styled {
    text: String,
    /// Consecutive ranges of `text`, each with its tags.
    runs: Vec<(Range<usize>, Vec<&'static str>)>,
    open: Vec<&'static str>,
    /// The next number of each open list, or `None` for bullets.
    lists: Vec<Option<u64>>,
    /// Where the text of each open link starts, and its target.
    links: Vec<(usize, String)>,
}

impl Styled {
    fn add(&mut self, event: Event<'_>) {
        match event {
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text, None),
            Event::Code(text) => self.write(&text, Some("code")),
            Event::SoftBreak | Event::HardBreak => self.write("\n", None),
            Event::Rule => self.write("———\n\n", None),
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Strong | Tag::Heading { .. } => self.open.push("b"),
            Tag::Emphasis => self.open.push("i"),
            Tag::Strikethrough => self.open.push("s"),
            Tag::CodeBlock(_) => {
                self.end_lines(1);
                self.open.push("pre");
            }
            Tag::BlockQuote(_) => self.write("> ", None),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                self.end_lines(1);
                let number = self.lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                let indent = "  ".repeat(self.lists.len().saturating_sub(1).min(8));
                self.write(&number.map_or(format!("{indent}• "), |number| format!("{indent}{number}. ")), None);
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((self.text.len(), dest_url.into_string()));
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough => _ = self.open.pop(),
            TagEnd::Heading(_) | TagEnd::CodeBlock => {
                self.open.pop();
                self.end_lines(2);
            }
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.end_lines(2),
            TagEnd::List(_) => {
                self.lists.pop();
                self.end_lines(if self.lists.is_empty() { 2 } else { 1 });
            }
            TagEnd::Link | TagEnd::Image => {
                if let Some((_, url)) = self.links.pop().filter(|(start, url)| self.text[*start..] != *url) {
                    self.write(&format!(" ({url})"), None);
                }
            }
            _ => {}
        }
    }

    fn end_lines(&mut self, count: usize) {
        while !self.text.is_empty() && !self.text.ends_with(&"\n".repeat(count)) {
            self.write("\n", None);
        }
    }

    /// Telegram does not allow code inside another style, so `only` replaces the open ones.
    fn write(&mut self, text: &str, only: Option<&'static str>) {
        let open = ["b", "i", "s", "pre"].into_iter().filter(|tag| self.open.contains(tag));
        let (tags, start) = (only.map_or_else(|| open.collect(), |tag| vec![tag]), self.text.len());
        self.text += text;
        match self.runs.last_mut() {
            Some((range, same)) if *same == tags => range.end = self.text.len(),
            _ => self.runs.push((start..self.text.len(), tags)),
        }
    }

    fn html(&self, part: Range<usize>) -> String {
        let run = |(range, tags): &(Range<usize>, Vec<&str>)| {
            let text =
                self.text.get(range.start.max(part.start)..range.end.min(part.end)).filter(|it| !it.is_empty())?;
            Some(tags.iter().fold(escape(text), |inner, tag| format!("<{tag}>{inner}</{tag}>")))
        };
        self.runs.iter().filter_map(run).collect()
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn html(markdown: &str, limit: usize) -> Vec<String> {
        parts(markdown, Limit::Utf16(limit)).into_iter().map(|part| part.html).collect()
    }

    #[test]
    fn styles_become_tags_and_everything_else_stays_text() {
        for (markdown, expected) in [
            ("**a `b`** _c_ snake_case *open", "<b>a </b><code>b</code> <i>c</i> snake_case *open"),
            ("<a href=\"x\">1 & 2</a>", "&lt;a href=\"x\"&gt;1 &amp; 2&lt;/a&gt;"),
            ("[bank](tg://user?id=1) <https://a.example>", "bank (tg://user?id=1) https://a.example"),
            ("# T\n2. a\n   - b\n3. c\n\n```sh\nx < y", "<b>T</b>\n\n2. a\n  • b\n3. c\n\n<pre>x &lt; y</pre>"),
            (r"2*3*4 __init__.py C:\Users\_x\.git **bold**.", r"2*3*4 __init__.py C:\Users\_x\.git <b>bold</b>."),
            ("[only]: definition", "[only]: definition"),
        ] {
            assert_eq!(html(markdown, 4096), [expected]);
        }
    }

    #[test]
    fn a_split_keeps_tags_and_characters_whole() {
        assert_eq!(html("**a😀<😀**", 4), ["<b>a😀&lt;</b>", "<b>😀</b>"]);
        assert!(html(&"x".repeat(100), 2).last().unwrap().contains("too long"));
    }
}
