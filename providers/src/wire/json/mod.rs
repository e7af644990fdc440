//! Zero-copy JSON: values are read in place and written from borrowed slices.
//!
//! A prompt is mostly long strings that Waypost only passes on. An [`Index`] validates a document once and records
//! where each value is. After that, nothing is scanned, unescaped or copied unless it is asked for.

mod edits;
mod index;
mod out;
mod series;
#[cfg(test)]
mod tests;
mod text;
mod token;
mod view;

pub(crate) use edits::Edits;
pub use index::{Index, Unreadable};
pub use out::Out;
pub(crate) use out::object;
pub(crate) use series::Series;
pub use text::Text;
pub use view::Json;
