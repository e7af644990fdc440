//! `waypost ping`: a health check for images that have no other HTTP client.

use std::io::{BufRead, BufReader, Write};
use std::{net::TcpStream, time::Duration};

use waypost_registry::CommandError;

use super::serve::reachable;
use crate::{context::Context, output};

const TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) fn run(context: &Context) -> Result<(), CommandError> {
    let address = reachable(context.sources.load()?.settings.server.listen);
    let status = || {
        let mut socket = TcpStream::connect_timeout(&address, TIMEOUT)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
        BufReader::new(socket).lines().next().transpose()
    };
    match status().map_err(|error| format!("nothing answers at {address}: {error}"))? {
        Some(line) if line.ends_with(" 200 OK") => Ok(output::line(format_args!("{address} is healthy."))?),
        _ => Err(format!("what answers at {address} is not a healthy Waypost").into()),
    }
}
