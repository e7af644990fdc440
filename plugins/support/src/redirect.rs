//! Receives the OAuth redirect, either on a loopback port or as a URL that the user pastes.

use std::{io, net::Ipv4Addr, pin::pin, time::Duration};

use futures_util::{StreamExt, future::BoxFuture, stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use url::{Host, Url};

/// Connections are served concurrently, because browsers open spare ones and send nothing on them.
const MAX_CONNECTIONS: usize = 16;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

type Outcome = io::Result<Url>;

/// Terminal I/O with the user who is logging in.
pub struct Terminal<'a> {
    pub print: &'a (dyn Fn(&str) + Sync),
    /// Reads the next line of input. The future never resolves if there is no input.
    pub read_line: &'a (dyn Fn() -> BoxFuture<'static, String> + Sync),
}

pub struct Redirect {
    pub uri: Url,
    /// If set, a redirect with another `state` is ignored.
    pub state: Option<String>,
    listener: TcpListener,
}

impl Terminal<'_> {
    /// A `read_line` for standard input.
    pub fn stdin_line() -> BoxFuture<'static, String> {
        Box::pin(async {
            match tokio::task::spawn_blocking(|| io::stdin().lines().next()).await {
                Ok(Some(Ok(line))) => line,
                _ => std::future::pending().await,
            }
        })
    }
}

impl Redirect {
    pub async fn listen(mut uri: Url, state: Option<String>) -> io::Result<Self> {
        let port = uri.port().unwrap_or(80);
        let listener = match uri.host() {
            Some(Host::Ipv6(ip)) => TcpListener::bind((ip, port)).await?,
            Some(Host::Ipv4(ip)) => TcpListener::bind((ip, port)).await?,
            _ => TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?,
        };
        uri.set_port(Some(listener.local_addr()?.port())).ok();
        Ok(Self { uri, state, listener })
    }

    /// Sends the user to `page`, and returns the URL that they come back with. It has a `code` or an `error`.
    pub async fn wait(&self, page: &str, terminal: &Terminal<'_>) -> Outcome {
        (terminal.print)(&format!("Open this page to log in:\n\n  {page}\n"));
        (terminal.print)("If the browser is on another machine, paste the address where it ends up.");
        tokio::select! {
            outcome = self.redirected() => outcome,
            outcome = self.pasted(terminal) => outcome,
        }
    }

    async fn redirected(&self) -> Outcome {
        let connections = stream::repeat(()).then(|()| self.listener.accept()).map(async |accepted| match accepted {
            Ok((connection, _)) => timeout(CONNECTION_TIMEOUT, self.serve(connection)).await.ok().flatten(),
            Err(error) => Some(Err(error)),
        });
        let outcomes = connections.buffer_unordered(MAX_CONNECTIONS).filter_map(std::future::ready);
        pin!(outcomes).next().await.unwrap_or(Err(io::ErrorKind::ConnectionAborted.into()))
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

    /// Parses a redirect URL, or returns `None` if its path or `state` is not this login's.
    fn read(&self, address: &str) -> Option<Outcome> {
        let url = self.uri.join(address).ok().filter(|url| url.path() == self.uri.path())?;
        let field = |name| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        if self.state.is_some() && field("state") != self.state {
            return None;
        }
        field("error").or(field("code")).map(|_| Ok(url))
    }
}
