//! Splices edits into a JSON document, and leaves every other byte unchanged.

use std::ops::Range;

use super::{Json, Out};

#[derive(Default)]
pub(crate) struct Edits<'a> {
    edits: Vec<(Range<usize>, Edit<'a>)>,
}

enum Edit<'a> {
    Replace(Out<'a>),
    Remove,
    /// Appends an object's field, with its key, or an array's item, with none.
    Add(Option<&'a str>, Out<'a>),
}

impl<'a> Edits<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    pub(crate) fn replace(&mut self, old: Json<'_>, new: impl Into<Out<'a>>) {
        if old.exists() {
            self.edits.push((old.span(), Edit::Replace(new.into())));
        }
    }

    /// Replaces a field's value, or adds the field.
    pub(crate) fn set(&mut self, object: Json<'_>, key: &'a str, value: impl Into<Out<'a>>) {
        let old = object.get(key);
        if old.exists() {
            self.replace(old, value);
        } else if object.is_object() {
            let end = object.span().end - 1;
            self.edits.push((end..end, Edit::Add(Some(key), value.into())));
        }
    }

    /// Whether [`set`](Self::set) has added this field.
    pub(crate) fn adds(&self, object: Json<'_>, key: &str) -> bool {
        let adds_key = |edit: &Edit<'_>| matches!(edit, Edit::Add(Some(added), _) if *added == key);
        self.edits.iter().any(|(span, edit)| span.end + 1 == object.span().end && adds_key(edit))
    }

    pub(crate) fn insert_after(&mut self, item: Json<'_>, value: Out<'a>) {
        let end = item.span().end;
        self.edits.push((end..end, Edit::Add(None, value)));
    }

    /// Removes a field, and returns whether it had a non-null value.
    pub(crate) fn remove(&mut self, object: Json<'_>, key: &str) -> bool {
        for (name, value) in object.fields().filter(|(name, _)| name.is(key)) {
            self.edits.push((name.span().start..value.span().end, Edit::Remove));
        }
        !object.get(key).is_null()
    }

    pub(crate) fn remove_item(&mut self, item: Json<'_>) {
        self.edits.push((item.span(), Edit::Remove));
    }

    /// Writes the edited value. An edit inside something that is replaced or removed has no effect.
    pub(crate) fn apply(mut self, root: Json<'_>) -> Vec<u8> {
        let Range { start: mut at, end } = root.span();
        let source = &root.source.as_bytes()[..end];
        let mut out = Vec::with_capacity(end - at + 128);
        self.edits.sort_by_key(|(span, _)| span.start);
        for (span, edit) in self.edits {
            let Some(untouched) = source.get(at..span.start) else { continue };
            out.extend_from_slice(untouched);
            at = span.end;
            match edit {
                Edit::Replace(value) => value.write(&mut out),
                Edit::Remove => match (out.trim_ascii_end(), source[at..].trim_ascii_start()) {
                    ([before @ .., b','], _) => out.truncate(before.len()),
                    (_, [b',', after @ ..]) => at = source.len() - after.len(),
                    _ => {}
                },
                Edit::Add(key, value) => {
                    if !matches!(out.trim_ascii_end(), [.., b'{' | b'[']) {
                        out.push(b',');
                    }
                    if let Some(key) = key {
                        Out::from(key).write(&mut out);
                        out.push(b':');
                    }
                    value.write(&mut out);
                }
            }
        }
        out.extend_from_slice(&source[at..]);
        out
    }
}
