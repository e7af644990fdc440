//! Reranking. Servers agree on the request, but differ in whether they sort, cut the list and return the documents. So
//! Waypost does those three itself, and a client gets the same from every target.

use serde_json::{Value, json};
use waypost_config::JsonObject;

use crate::classify;
use crate::error::Result;
use crate::model::estimate;
use crate::wire::json::Json;

/// The model reads the query once with each document.
pub(crate) fn estimate_tokens(root: Json<'_>) -> u64 {
    let (query, documents) = (estimate::tokens_of(root.get("query")), root.get("documents"));
    estimate::tokens_of(documents) + query.saturating_mul(documents.items().count() as u64)
}

/// What the client expects of the reply.
pub(crate) struct Ranking {
    count: usize,
    top_n: usize,
    /// `None` leaves it to the provider whether results hold their documents. An empty list means that they don't.
    documents: Option<Vec<Value>>,
}

impl Ranking {
    /// Also makes the fields fit for every server: a document that is only text becomes a string.
    pub(crate) fn take_from(fields: &mut JsonObject) -> Self {
        let wants_documents = fields.shift_remove("return_documents").and_then(|wish| wish.as_bool());
        let top_n = fields.get("top_n").and_then(Value::as_f64).map_or(usize::MAX, |count| count as usize);
        let mut none = Vec::new();
        let documents = fields.get_mut("documents").and_then(Value::as_array_mut).unwrap_or(&mut none);
        for document in documents.iter_mut() {
            if document.as_object().is_some_and(|it| it.len() == 1) && document["text"].is_string() {
                *document = document["text"].take();
            }
        }
        let wanted = wants_documents.map(|is_wanted| if is_wanted { documents.clone() } else { Vec::new() });
        Self { count: documents.len(), top_n, documents: wanted }
    }

    pub(crate) fn apply(&self, body: Vec<u8>) -> Result<Vec<u8>> {
        let no_answer = || classify::no_answer(&String::from_utf8_lossy(&body));
        let mut reply: JsonObject = serde_json::from_slice(&body).map_err(|_| no_answer())?;
        let given = reply.get("results").or(reply.get("data")).and_then(Value::as_array).ok_or_else(no_answer)?;
        let read = |result: &Value| {
            let index = usize::try_from(result["index"].as_u64()?).ok().filter(|index| *index < self.count)?;
            Some((result["relevance_score"].as_f64()?, index, result.as_object()?.clone()))
        };
        let ranked = given.iter().map(read).collect::<Option<Vec<_>>>().filter(|ranked| !ranked.is_empty());
        let mut ranked = ranked.ok_or_else(no_answer)?;
        ranked.sort_by(|(one, ..), (other, ..)| other.total_cmp(one));
        let results = ranked.into_iter().take(self.top_n).map(|(_, index, mut result)| {
            match self.documents.as_ref().map(|documents| documents.get(index)) {
                Some(Some(Value::String(text))) => result.insert("document".into(), json!({"text": text})),
                Some(Some(document)) => result.insert("document".into(), document.clone()),
                Some(None) => result.shift_remove("document"),
                None => None,
            };
            Value::from(result)
        });
        let results: Value = results.collect();
        if reply.get("results") == Some(&results) {
            return Ok(body);
        }
        reply.shift_remove("data");
        reply.insert("results".into(), results);
        Ok(Value::from(reply).to_string().into())
    }
}
