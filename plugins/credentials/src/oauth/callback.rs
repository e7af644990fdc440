//! Receives the OAuth redirect, either on a loopback port or as a URL that the user pastes.

use std::{net::Ipv4Addr, pin::pin, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use url::{Host, Url};

use super::{Error, Terminal, service::error_code};

/// Connections are served concurrently, because browsers open spare ones and send nothing on them.
const MAX_CONNECTIONS: usize = 16;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

type Outcome = Result<String, Error>;

pub(super) struct Callback<'a> {
    pub uri: Url,
    state: Option<&'a str>,
    listener: TcpListener,
}

impl<'a> Callback<'a> {
    pub(super) async fn listen(mut uri: Url, state: Option<&'a str>) -> Result<Self, Error> {
        let port = uri.port().unwrap_or(80);
        let listener = match uri.host() {
            Some(Host::Ipv6(ip)) => TcpListener::bind((ip, port)).await?,
            Some(Host::Ipv4(ip)) => TcpListener::bind((ip, port)).await?,
            _ => TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?,
        };
        uri.set_port(Some(listener.local_addr()?.port())).ok();
        Ok(Self { uri, state, listener })
    }

    pub(super) async fn code(&self, terminal: &Terminal<'_>) -> Outcome {
        tokio::select! {
            outcome = self.redirected() => outcome,
            outcome = self.pasted(terminal) => outcome,
        }
    }

    async fn redirected(&self) -> Outcome {
        let connections = stream::repeat(()).then(|()| self.listener.accept()).map(async |accepted| match accepted {
            Ok((connection, _)) => timeout(CONNECTION_TIMEOUT, self.serve(connection)).await.ok().flatten(),
            Err(error) => Some(Err(error.into())),
        });
        let outcomes = connections.buffer_unordered(MAX_CONNECTIONS).filter_map(std::future::ready);
        pin!(outcomes).next().await.unwrap_or(Err(Error::Expired))
    }

    async fn serve(&self, mut connection: TcpStream) -> Option<Outcome> {
        let mut lines = BufReader::new((&mut connection).take(MAX_REQUEST_BYTES)).lines();
        let request = lines.next_line().await.ok()??;
        // Closing with headers unread would reset the connection.
        while !lines.next_line().await.ok()??.is_empty() {}
        let outcome = self.read(request.split(' ').nth(1)?);
        let (status, text) = match outcome {
            Some(_) => ("200 OK", "You can close this page and go back to the terminal."),
            None => ("404 Not Found", "This is not the login that Waypost is waiting for."),
        };
        let head = format!("HTTP/1.1 {status}\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n");
        connection.write_all((head + text).as_bytes()).await.ok();
        outcome
    }

    async fn pasted(&self, terminal: &Terminal<'_>) -> Outcome {
        loop {
            match self.read((terminal.read_line)().await.trim()) {
                Some(outcome) => return outcome,
                None => (terminal.print)(&format!("That is not this login's address, which starts with {}?", self.uri)),
            }
        }
    }

    /// Extracts the code or error from a redirect URL, or returns `None` if its path or `state` is not this login's.
    fn read(&self, address: &str) -> Option<Outcome> {
        let url = self.uri.join(address).ok().filter(|url| url.path() == self.uri.path())?;
        let field = |name| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        if self.state.is_some() && field("state").as_deref() != self.state {
            return None;
        }
        field("error").map(|code| Err(Error::Refused(error_code(&code)))).or(field("code").map(Ok))
    }
}
