//! `routing` and `server`. Only Waypost has these sections, so an unknown key in them is an error.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::{ops::RangeInclusive, time::Duration};

use bytesize::ByteSize;
use ipnet::IpNet;
use secrecy::SecretString;

use super::provider::path;
use crate::reader::{Setting, Severity};
use crate::{RoutingSettings, ServerSettings, TlsSettings};

pub(super) fn routing(setting: &Setting<'_>) -> RoutingSettings {
    let mut section = setting.section();
    let default = RoutingSettings::default();
    let [first_token, idle, reasoning] =
        ["first_token_timeout", "idle_timeout", "reasoning_timeout"].map(|key| positive_duration(&section.get(key)));
    let routing = RoutingSettings {
        retries: count(&section.get("retries"), 0..=100).unwrap_or(default.retries),
        retry_percent: count(&section.get("retry_percent"), 0..=10_000).unwrap_or(default.retry_percent),
        max_attempts: count(&section.get("max_attempts"), 1..=1000).unwrap_or(default.max_attempts),
        connect_timeout: positive_duration(&section.get("connect_timeout")).unwrap_or(default.connect_timeout),
        first_token_timeout: first_token.unwrap_or(default.first_token_timeout),
        idle_timeout: idle.unwrap_or(default.idle_timeout),
        reasoning_first_token_timeout: reasoning.or(first_token).unwrap_or(default.reasoning_first_token_timeout),
        reasoning_idle_timeout: reasoning.or(idle).unwrap_or(default.reasoning_idle_timeout),
        deadline: positive_duration(&section.get("deadline")).unwrap_or(default.deadline),
        keep_alive: positive_duration(&section.get("keep_alive")).unwrap_or(default.keep_alive),
        breaker_failures: count(&section.get("breaker_failures"), 1..=1_000_000).unwrap_or(default.breaker_failures),
        breaker_cooldown: positive_duration(&section.get("breaker_cooldown")).unwrap_or(default.breaker_cooldown),
        resume: section.get("resume").flag().unwrap_or(default.resume),
        queue_timeout: section.get("queue_timeout").duration().unwrap_or(default.queue_timeout),
        closed_model_list: section.get("closed_model_list").flag().unwrap_or(default.closed_model_list),
    };
    section.finish(Severity::Error, &[]);
    routing
}

pub(super) fn count(setting: &Setting<'_>, range: RangeInclusive<u32>) -> Option<u32> {
    let expected = format!("a whole number from {} to {}", range.start(), range.end());
    setting.parse(expected, |text| text.parse().ok().filter(|count| range.contains(count)))
}

pub(super) fn positive_duration(setting: &Setting<'_>) -> Option<Duration> {
    let duration = setting.duration()?;
    if duration < Duration::from_millis(1) {
        setting.fail("must be at least 1ms; remove the key to get the default");
    }
    Some(duration)
}

pub(super) fn server(setting: &Setting<'_>) -> ServerSettings {
    let mut section = setting.section();
    let default = ServerSettings::default();
    let optional_key = |key: Setting<'_>| key.node.and_then(|_| access_key(&key));
    let listen = section.get("listen").parse("an address such as 127.0.0.1:4100, [::1]:4100 or 4100", address);
    let bytes = |setting: Setting<'_>| setting.parse("a size above zero, such as 1048576 or 64MiB", size);
    let max_body_bytes = bytes(section.get("max_body_bytes")).unwrap_or(default.max_body_bytes);
    let max_connections = count(&section.get("max_connections"), 1..=10_000_000);
    let server = ServerSettings {
        listen: listen.unwrap_or(default.listen),
        tls: tls(&section.get("tls")),
        trusted_proxies: networks(&section.get("trusted_proxies")),
        admin_key: optional_key(section.get("admin_key")),
        metrics_token: optional_key(section.get("metrics_token")),
        oidc: super::oidc::oidc(&section.get("oidc")),
        allowed_hosts: section.get("allowed_hosts").texts(),
        cors_origins: origins(&section.get("cors_origins")),
        allow_unauthenticated: section.get("allow_unauthenticated").flag().unwrap_or(default.allow_unauthenticated),
        max_body_bytes,
        max_buffered_bytes: bytes(section.get("max_buffered_bytes"))
            .unwrap_or(default.max_buffered_bytes.max(max_body_bytes.saturating_mul(4))),
        max_connections: max_connections.map_or(default.max_connections, |count| count as usize),
        drain_delay: section.get("drain_delay").duration().unwrap_or(default.drain_delay),
        drain_timeout: section.get("drain_timeout").duration().unwrap_or(default.drain_timeout),
        session_idle: positive_duration(&section.get("session_idle")).unwrap_or(default.session_idle),
    };
    section.finish(Severity::Error, &[]);
    server
}

/// A blank path is an error, because treating it as unset would serve without the protection that was asked for.
fn tls(setting: &Setting<'_>) -> Option<TlsSettings> {
    setting.node?;
    let mut section = setting.section();
    let [cert, key, client_ca, client_crl] = ["cert", "key", "client_ca", "client_crl"].map(|name| {
        let file = section.get(name);
        if file.node.is_some() && file.is_blank() {
            file.fail("is empty; give it the path of a PEM file, or remove it");
        } else if file.expanded().is_some_and(|text| text.is_ok_and(|text| text.contains("-----"))) {
            file.fail("takes the path of a PEM file, not its contents");
        }
        path(&file)
    });
    section.finish(Severity::Error, &[]);
    if cert.is_none() || key.is_none() {
        setting.fail("needs both `cert` and `key`, as in {cert: cert.pem, key: key.pem}");
    }
    if client_crl.is_some() && client_ca.is_none() {
        setting.fail("`client_crl` has no effect without `client_ca`; add that, or remove it");
    }
    Some(TlsSettings { cert: cert?, key: key?, client_ca, client_crl })
}

fn networks(setting: &Setting<'_>) -> Vec<IpNet> {
    let network = |text: &String| {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok();
        if network.is_none() {
            setting.fail("expected addresses or ranges, such as [127.0.0.1, 10.0.0.0/8]; host names are not looked up");
        }
        network
    };
    setting.texts().iter().filter_map(network).collect()
}

fn origins(setting: &Setting<'_>) -> Vec<String> {
    let origins = setting.texts();
    if origins.iter().any(|origin| !origin.contains("://") && !["*", "null"].contains(&&**origin)) {
        setting.warn("an origin starts with its scheme, as in http://localhost:5173");
    }
    origins
}

/// With no host, the address is on loopback: opening the server to the network takes an explicit `0.0.0.0`.
fn address(text: &str) -> Option<SocketAddr> {
    let port = text.strip_prefix("localhost:").or_else(|| text.strip_prefix(':')).unwrap_or(text);
    port.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse()).ok()
}

pub(super) fn size(text: &str) -> Option<usize> {
    text.parse::<ByteSize>().ok()?.as_u64().try_into().ok().filter(|&bytes| bytes > 0)
}

/// An empty key is an error, because treating it as unset would leave the server open.
pub(super) fn access_key(setting: &Setting<'_>) -> Option<SecretString> {
    if setting.is_blank() {
        setting.fail("is empty; give it a value, or remove it");
    }
    setting.text().map(SecretString::from)
}
