//! A provider's wire format.

pub(crate) mod chat;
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

/// The most inputs that the chat dialect takes, and so the most calls that a client can rightly need.
pub(crate) const MAX_INPUTS: usize = 2048;

/// A POST of JSON. Shared code adds the content type and the operator's `extra_body`, and drops refused fields.
pub struct Encoded<'a> {
    /// Follows the base URL. It starts with `/` and may have a query.
    pub path: String,
    /// Never a credential.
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
    /// The `api_mode` that selects it, or that of the dialect which it only serves at another [address](Self::address).
    fn name(&self) -> &'static str;

    /// The header that carries a key. `authorization` means a bearer token.
    fn key_header(&self) -> HeaderName {
        AUTHORIZATION
    }

    /// The base URL that paths follow, from one as people write it, with no trailing slash.
    fn base_url<'a>(&self, configured: &'a str) -> &'a str {
        configured
    }

    /// Models that the same service serves in another dialect: a pattern, and that dialect's `api_mode`.
    fn api_mode_by_model(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Moves a finished request, forwarded or translated, to where a cloud hosts another vendor's dialect.
    fn address(&self, _request: RequestParts<'_>, _target: &Target<'_>) -> Result<()> {
        Ok(())
    }

    /// The path and headers of the GET that lists models.
    fn models_request(&self) -> Option<(&'static str, HeaderMap)> {
        None
    }

    fn read_models(&self, body: &[u8]) -> Option<Vec<ListedModel>> {
        let mut index = Index::default();
        let body = index.read(str::from_utf8(body).ok()?).ok()?;
        let list = [body.get("data"), body.get("models"), body].into_iter().find(|list| list.is_array())?;
        Some(list.items().filter_map(ListedModel::read).collect())
    }

    /// Whether a tool call's id can be sent as it is. Others are rewritten, the same way every time.
    fn takes_call_id(&self, id: &str) -> bool {
        ids::is_simple(id, 64)
    }

    /// Whether signatures are good only with the credential that they were issued to.
    fn signs_for_one_credential(&self) -> bool {
        false
    }

    /// What requests are fitted to before they are encoded.
    fn rules(&self, target: &Target<'_>) -> Rules;

    /// Whatever else the target can't take is noted in `changes`, or refused as `Unsupported`.
    fn encode<'a>(&self, request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>>;

    /// A decoder for a successful reply with these headers.
    fn decoder(&self, headers: &HeaderMap) -> Box<dyn Decoder>;

    /// Asks how many tokens a request has.
    fn encode_count<'a>(
        &self,
        _request: &'a Request<'a>,
        target: &Target<'a>,
        _changes: &mut Changes,
    ) -> Result<Encoded<'a>> {
        Err(Failure::unsupported(format!("{} can't count tokens", target.provider)))
    }

    fn read_count(&self, _reply: Json<'_>) -> Option<u64> {
        None
    }

    fn encode_embeddings<'a>(
        &self,
        _request: &'a Embeddings<'a>,
        target: &Target<'a>,
        _changes: &mut Changes,
    ) -> Result<Encoded<'a>> {
        Err(Failure::unsupported(format!("{} does not serve embeddings", target.provider)))
    }

    /// The most inputs that [`encode_embeddings`](Self::encode_embeddings) is given at once.
    fn max_embedding_inputs(&self, _model: &str) -> usize {
        MAX_INPUTS
    }

    /// The tokens that were embedded, for a reply that gives them in a header.
    fn embedded_tokens(&self, _headers: &HeaderMap) -> Option<u64> {
        None
    }

    fn read_embeddings<'a>(&self, _reply: Json<'a>) -> Option<Vectors<'a>> {
        None
    }

    /// Overrules [`classify`](crate::classify) for a refusal that only this dialect can read.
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
        Some(Self {
            id: id.into_plain().into(),
            context_length: lengths.filter_map(Json::u64).find(|length| *length > 0),
        })
    }
}
