//! The wire formats that providers speak, each an implementation of [`Dialect`].
//!
//! A dialect encodes the shared model as a request and decodes the reply into events. Differences between vendors of
//! one dialect are catalog data, never branches here. Plugins register further dialects.

pub(crate) mod chat;
pub mod gemini;
pub(crate) mod messages;
pub(crate) mod responses;
mod target;
mod thinking;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, StatusCode, header::AUTHORIZATION};
pub use target::Target;
pub(crate) use target::{Capabilities, LIMIT_FIELDS};

use crate::error::{Failure, FailureKind, Result};
use crate::model::{Changes, Decoder, Embeddings, Request, Rules, Vectors};
use crate::wire::ids;
use crate::wire::json::{Index, Json, Out};

/// The most embedding inputs that chat providers accept in a call. It also caps the batches of one request.
pub(crate) const MAX_INPUTS: usize = 2048;

/// A JSON POST request. Shared code adds the content type and the operator's `extra_body`, and drops refused fields.
pub struct Encoded<'a> {
    /// Appended to the base URL. It starts with `/` and may have a query.
    pub path: String,
    /// Never includes a credential.
    pub headers: HeaderMap,
    pub body: Out<'a>,
}

impl<'a> Encoded<'a> {
    pub fn new(path: impl Into<String>, body: Out<'a>) -> Self {
        Self { path: path.into(), headers: HeaderMap::new(), body }
    }
}

/// A finished HTTP request, for [`Dialect::address`] to edit.
pub struct RequestParts<'a> {
    pub path: &'a mut String,
    pub headers: &'a mut HeaderMap,
    pub body: &'a mut Bytes,
}

pub trait Dialect: Send + Sync {
    /// The dialect's `api_mode`. One that only changes another's [address](Self::address) returns the other's name.
    fn name(&self) -> &'static str;

    /// The header that carries a key. `authorization` means a bearer token.
    fn key_header(&self) -> HeaderName {
        AUTHORIZATION
    }

    /// Normalizes a configured base URL, which has no trailing slash, such as by removing an endpoint's path.
    fn base_url<'a>(&self, configured: &'a str) -> &'a str {
        configured
    }

    /// Models that the same service serves in another dialect: a pattern, and that dialect's `api_mode`.
    fn api_mode_by_model(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Rewrites a finished request, forwarded or translated, for a cloud that hosts another vendor's dialect.
    fn address(&self, _request: RequestParts<'_>, _target: &Target<'_>) -> Result<()> {
        Ok(())
    }

    /// The path and headers of the GET request that lists models, if the dialect has one.
    fn models_request(&self) -> Option<(&'static str, HeaderMap)> {
        None
    }

    fn read_models(&self, body: &[u8]) -> Option<Vec<ListedModel>> {
        let mut index = Index::default();
        let body = index.read(str::from_utf8(body).ok()?).ok()?;
        let list = [body.get("data"), body.get("models"), body].into_iter().find(|list| list.is_array())?;
        Some(list.items().filter_map(ListedModel::read).collect())
    }

    /// Whether a tool call's id can be sent unchanged. Other ids are rewritten deterministically.
    fn takes_call_id(&self, id: &str) -> bool {
        ids::is_simple(id, 64)
    }

    /// Whether signatures are valid only with the credential that they were issued to.
    fn signs_for_one_credential(&self) -> bool {
        false
    }

    /// What the target supports. Shared code adapts each request to these rules before `encode` sees it.
    fn rules(&self, target: &Target<'_>) -> Rules;

    /// Anything else that the target can't accept must be noted in `changes`, or refused as `Unsupported`.
    fn encode<'a>(&self, request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>>;

    /// A decoder for a successful reply with these headers.
    fn decoder(&self, headers: &HeaderMap) -> Box<dyn Decoder>;

    /// Encodes a call that counts the request's tokens.
    fn encode_count<'a>(&self, _: &'a Request<'a>, target: &Target<'a>, _: &mut Changes) -> Result<Encoded<'a>> {
        Err(Failure::unsupported(format!("{} can't count tokens", target.provider)))
    }

    fn read_count(&self, _reply: Json<'_>) -> Option<u64> {
        None
    }

    fn encode_embeddings<'a>(&self, _request: &'a Embeddings<'a>, target: &Target<'a>) -> Result<Encoded<'a>> {
        Err(Failure::unsupported(format!("{} does not serve embeddings", target.provider)))
    }

    /// The most inputs that [`encode_embeddings`](Self::encode_embeddings) is given at once.
    fn max_embedding_inputs(&self, _model: &str) -> usize {
        MAX_INPUTS
    }

    /// The input token count of an embeddings reply that reports it in a header.
    fn embedded_tokens(&self, _headers: &HeaderMap) -> Option<u64> {
        None
    }

    fn read_embeddings<'a>(&self, _reply: Json<'a>) -> Option<Vectors<'a>> {
        None
    }

    /// Overrides the shared classification, for an error that only this dialect can interpret.
    fn failure_kind(&self, _status: StatusCode, _headers: &HeaderMap, _body: &str) -> Option<FailureKind> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedModel {
    pub id: String,
    pub context_length: Option<u64>,
}

impl ListedModel {
    fn read(model: Json<'_>) -> Option<Self> {
        let id = model.get("id").or(model.get("slug")).or(model.get("name")).some_text()?;
        let names = ["context_length", "context_window", "max_model_len", "max_context_length", "max_input_tokens"];
        let nested = [model.get("meta").get("n_ctx"), model.get("metadata").get("context_length")];
        let lengths = names.map(|name| model.get(name)).into_iter().chain(nested);
        let context_length = lengths.filter_map(Json::u64).find(|length| *length > 0);
        Some(Self { id: id.into_plain().into(), context_length })
    }
}
