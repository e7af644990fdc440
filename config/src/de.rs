//! A serde `Deserializer` for settings. Text is converted to the requested type, and errors never quote a value.

use std::fmt::Display;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, Expected, IntoDeserializer, Unexpected, Visitor};
use serde::forward_to_deserialize_any;

use crate::{Problem, problem::unknown_key, reader::Setting, tree::Kind};

type Names = &'static [&'static str];

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Unlocated(String),
    #[error("{message}")]
    UnknownKey { key: String, message: String },
    #[error("{0}")]
    Located(Problem),
}

impl Error {
    pub(crate) fn into_problem(self, at: &Setting<'_>) -> Problem {
        match self {
            Self::Located(problem) => problem,
            Self::UnknownKey { key, message } => match at.child(&key) {
                child if child.node.is_some() => Problem { place: child.place(), ..at.problem(message) },
                _ => at.problem(message),
            },
            // A type's own error message may quote the rejected text, which could be a secret.
            Self::Unlocated(message) => match at.expanded() {
                Some(Ok(text)) if text.len() > 3 => at.problem(message.replace(&text, "...")),
                _ => at.problem(message),
            },
        }
    }
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::Unlocated(message.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn unknown_variant(_: &str, expected: Names) -> Self {
        Self::custom(format_args!("expected one of {}", expected.join(", ")))
    }

    fn unknown_field(key: &str, expected: Names) -> Self {
        Self::UnknownKey { key: key.to_owned(), message: unknown_key(key, expected, &[]) }
    }
}

/// Also accepts YAML 1.1's booleans, such as `yes` and `off`, as Hermes Agent does.
pub(crate) fn boolean(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Visits `text` as the type that an unquoted YAML scalar would have.
fn visit_plain<'de, V: Visitor<'de>>(text: String, visitor: V) -> Result<V::Value, Error> {
    if let Ok(flag) = text.to_lowercase().parse() {
        visitor.visit_bool(flag)
    } else if let Ok(number) = text.parse() {
        visitor.visit_u64(number)
    } else if let Ok(number) = text.parse() {
        visitor.visit_i64(number)
    } else if let Some(number) = text.parse().ok().filter(|number: &f64| number.is_finite()) {
        visitor.visit_f64(number)
    } else {
        visitor.visit_string(text)
    }
}

impl Setting<'_> {
    /// Passes a scalar's text to `scalar`, and any other node to the visitor. Errors get this setting's location.
    fn visit<'de, V: Visitor<'de>>(
        &self,
        visitor: V,
        scalar: impl FnOnce(String, V) -> Result<V::Value, Error>,
    ) -> Result<V::Value, Error> {
        self.mark_read(&[]);
        let visited = match (self.expanded(), self.kind()) {
            (Some(text), _) => text.map_err(de::Error::custom).and_then(|text| scalar(text, visitor)),
            (None, Kind::List(_)) => SeqDeserializer::new(self.items().iter()).deserialize_any(visitor),
            (None, Kind::Map(_)) => {
                visitor.visit_map(MapDeserializer::new(self.entries().iter().map(|(key, value)| (*key, value))))
            }
            (None, _) => visitor.visit_unit(),
        };
        visited.map_err(|error| Error::Located(error.into_problem(self)))
    }
}

macro_rules! scalars_as {
    ($scalar:expr => $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.visit(visitor, $scalar)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Setting<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.kind() {
            Kind::Scalar { quoted: true, .. } => self.deserialize_string(visitor),
            _ => self.visit(visitor, visit_plain),
        }
    }

    scalars_as!(|text, visitor| visitor.visit_string(text) =>
        deserialize_str deserialize_string deserialize_char deserialize_identifier);
    scalars_as!(visit_plain =>
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(visitor, |text, visitor| match boolean(&text) {
            Some(flag) => visitor.visit_bool(flag),
            None => visitor.visit_string(text),
        })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(visitor, |_, visitor| SeqDeserializer::new(self.texts().into_iter()).deserialize_any(visitor))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.mark_read(&[]);
        let visited = if self.is_blank() { visitor.visit_none() } else { visitor.visit_some(self) };
        visited.map_err(|error: Error| Error::Located(error.into_problem(self)))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        if self.is_map() {
            self.mark_read(&[]);
            let entries = self.entries();
            let variant = MapDeserializer::new(entries.iter().map(|(key, value)| (*key, value)));
            return visitor.visit_enum(MapAccessDeserializer::new(variant));
        }
        self.visit(visitor, |text, visitor| visitor.visit_enum(text.into_deserializer()))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: Names, visitor: V) -> Result<V::Value, Error> {
        self.mark_read(fields);
        self.deserialize_any(visitor)
    }

    /// An ignored value is not expanded, so the variables in it need not be set.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any!(bytes byte_buf unit unit_struct tuple tuple_struct map);
}

impl<'de> IntoDeserializer<'de, Error> for &Setting<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
