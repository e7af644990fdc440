//! Embeddings, for a provider that has its own API for them.

use crate::wire::json::{Json, Text};

#[derive(Clone, Debug)]
pub struct Embeddings<'a> {
    /// Never empty.
    pub inputs: Vec<Text<'a>>,
    pub dimensions: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Vectors<'a> {
    /// An array of numbers for each input, in order.
    pub vectors: Vec<Json<'a>>,
    pub input_tokens: Option<u64>,
}
