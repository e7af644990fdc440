//! Finds the address of the client behind any proxies.
//!
//! A proxy on this machine connects from loopback on behalf of anyone. So a request that shows any sign of a proxy never
//! has a loopback address, which would make it the operator of a server without keys.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use http::{HeaderMap, HeaderName, header};
use waypost_config::ServerSettings;

const UNKNOWN: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

pub(crate) fn client_address(server: &ServerSettings, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
    let is_trusted = |address: &IpAddr| server.trusted_proxies.iter().any(|network| network.contains(address));
    let mut client = peer.to_canonical();
    if !is_trusted(&client) {
        return if client.is_loopback() && headers.keys().any(is_added_by_proxies) { UNKNOWN } else { client };
    }
    // Each proxy appends its own peer. What lies left of the first untrusted address is the client's own claim.
    let lines = headers.get_all(FORWARDED_FOR).into_iter().rev();
    for hop in lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')) {
        client = parse(hop).unwrap_or(UNKNOWN);
        if client == UNKNOWN || !is_trusted(&client) {
            break;
        }
    }
    if client.is_loopback() { UNKNOWN } else { client }
}

fn is_added_by_proxies(name: &HeaderName) -> bool {
    let text = name.as_str();
    [header::FORWARDED, header::VIA].contains(name)
        || text.starts_with("x-forwarded-")
        || matches!(text, "x-real-ip" | "cf-connecting-ip" | "true-client-ip" | "x-envoy-external-address")
}

/// Some load balancers add the client's port.
fn parse(hop: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(hop).ok()?.trim();
    let address = text.parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trusted_proxies_are_believed_and_none_yields_loopback() {
        let trusted_proxies = ["10.0.0.0/8", "::1/128"].map(|network| network.parse().unwrap()).into();
        let server = ServerSettings { trusted_proxies, ..Default::default() };
        let cases: [(&str, &[&str], &str); 10] = [
            ("127.0.0.1", &[], "127.0.0.1"),
            ("127.0.0.1", &["192.0.2.1"], "0.0.0.0"),
            ("192.0.2.9", &["127.0.0.1"], "192.0.2.9"),
            ("::1", &[], "0.0.0.0"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("10.0.0.1", &["::ffff:127.0.0.1"], "0.0.0.0"),
            ("::ffff:10.0.0.1", &["198.51.100.7, 192.0.2.1:5000, 10.0.0.2"], "192.0.2.1"),
            ("10.0.0.1", &["198.51.100.7", "[2001:db8::1]:443"], "2001:db8::1"),
            ("10.0.0.1", &["192.0.2.1, unknown"], "0.0.0.0"),
            ("10.0.0.1", &["10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        ];
        for (peer, lines, expected) in cases {
            let headers = lines.iter().map(|line| (FORWARDED_FOR, line.parse().unwrap())).collect();
            let client = client_address(&server, peer.parse().unwrap(), &headers);
            assert_eq!(client.to_string(), expected, "{peer} {lines:?}");
        }
    }
}
