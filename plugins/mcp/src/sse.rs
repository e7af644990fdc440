//! MCP's older HTTP transport: the server's messages come as one stream of events, and the client posts its own to the
//! address in the first event.

use std::{future::ready, pin::Pin};

use futures_util::stream::{self, BoxStream};
use futures_util::{Sink, StreamExt, sink};
use http::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, RequestBuilder, Response};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use waypost_providers::sse::Parser;

use crate::{Remote, error::Error, oauth::Login};

type Outgoing = Pin<Box<dyn Sink<ClientJsonRpcMessage, Error = Error> + Send>>;
type Incoming = BoxStream<'static, ServerJsonRpcMessage>;

pub(crate) async fn connect(
    client: Client,
    remote: &Remote,
    login: Option<Login>,
) -> Result<(Outgoing, Incoming), Error> {
    let opening = client.get(remote.url.clone()).headers(remote.headers.clone()).header(ACCEPT, "text/event-stream");
    let mut events = events(send(opening, login.as_ref()).await?);
    let endpoint = events.by_ref().filter(|(name, _)| ready(name == "endpoint")).next().await;
    let url = endpoint.and_then(|(_, address)| remote.url.join(address.trim()).ok()).ok_or(Error::Unreadable)?;
    // The headers and the token are meant for this server alone.
    if url.origin() != remote.url.origin() {
        return Err(Error::Setup("it asks for messages at another host than that of `url`"));
    }

    let headers = remote.headers.clone();
    let outgoing = sink::unfold(login, move |login: Option<Login>, message: ClientJsonRpcMessage| {
        let request = client.post(url.clone()).headers(headers.clone()).header(CONTENT_TYPE, "application/json");
        async move {
            let body = serde_json::to_vec(&message).map_err(|_| Error::Unreadable)?;
            send(request.body(body), login.as_ref()).await.map(|_| login)
        }
    });
    let incoming = events.filter_map(|(_, data)| ready(serde_json::from_str(&data).ok()));
    Ok((Box::pin(outgoing), incoming.boxed()))
}

async fn send(mut request: RequestBuilder, login: Option<&Login>) -> Result<Response, Error> {
    if let Some(login) = login {
        request = request.bearer_auth(login.get_access_token().await.map_err(|_| Error::LoggedOut)?);
    }
    let response = request.send().await.map_err(|error| Error::unreachable(&error))?;
    match response.status().as_u16() {
        200..300 => Ok(response),
        401 | 403 => Err(Error::Unauthorized),
        status => Err(Error::Status(status)),
    }
}

/// Each event's name and data. It ends at a failure, or at an event that is too large.
fn events(response: Response) -> BoxStream<'static, (String, String)> {
    let parsed = response.bytes_stream().scan(Parser::default(), |parser, chunk| {
        let mut events = Vec::new();
        let each = |event: waypost_providers::sse::Event<'_>| {
            events.push((event.name.to_owned(), event.data.to_owned()));
            Ok(())
        };
        ready(chunk.ok().and_then(|chunk| parser.push(&chunk, each).ok()).map(|()| stream::iter(events)))
    });
    parsed.flatten().boxed()
}
