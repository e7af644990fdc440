//! Data goes to standard output and diagnostics to standard error. Neither panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::{Row, Table, presets};
use serde_json::Value;

pub(crate) fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&text.to_string()))
}

pub(crate) fn part(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(printable(text).as_bytes()).and_then(|()| stdout.flush())
}

pub(crate) fn note(text: impl Display) {
    writeln!(io::stderr(), "{}", printable(&text.to_string())).ok();
}

pub(crate) fn json(value: &Value) -> io::Result<()> {
    line(format_args!("{value:#}"))
}

pub(crate) fn table(
    header: impl IntoIterator<Item = impl Display>,
    rows: impl IntoIterator<Item = impl Into<Row>>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.into_iter().map(|title| title.to_string())).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    line(table.trim_fmt())
}

/// A JSON value as text, with no quotes around a string.
pub(crate) fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Strips control characters, so that text from providers and models can't inject terminal escape sequences.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
}
