//! Parses the URL. `sslmode`, `sslrootcert`, `sslcert` and `sslkey` follow libpq, which the driver does only in part.

use std::{path::PathBuf, time::Duration};

use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::SslMode};
use waypost_registry::store::StoreError;

use crate::tls::{Check, Trust};

/// Applies to each host, so that a URL's second host is still tried within the query timeout.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Other clients' options that are safe to ignore: no prepared statement is kept, and the pool's size is fixed.
const IGNORED: [&str; 5] = ["pgbouncer", "connection_limit", "pool_timeout", "statement_cache_size", "supa"];

pub(crate) struct Address {
    pub config: Config,
    pub trust: Trust,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, StoreError> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut authority, mut others) = (None, None, Vec::new());
        let (mut certificate, mut key) = (None, None);
        let path = |value| PathBuf::from(percent_decode_str(value).decode_utf8_lossy().into_owned());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => authority = Some(percent_decode_str(value).decode_utf8_lossy()),
                Some(("sslcert", value)) => certificate = Some(path(value)),
                Some(("sslkey", value)) => key = Some(path(value)),
                Some(("sslpassword", _)) => {
                    return Err(invalid("sslpassword is not supported, so decrypt the key file"));
                }
                Some((name, _)) if IGNORED.contains(&name) => {}
                Some(("schema", "public")) => {}
                _ => others.push(pair),
            }
        }
        // An unencoded `?` in a password would put part of it in the query, so show only a plain option name.
        let refused = others.iter().find(|pair| format!("postgres://host?{pair}").parse::<Config>().is_err());
        if let Some((name, _)) = refused.filter(|_| !query.contains('@')).and_then(|pair| pair.split_once('='))
            && name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
        {
            return Err(invalid(&format!("the option `{name:.40}` is unknown or has a wrong value")));
        }
        let identity = match (certificate, key) {
            (None, Some(_)) => return Err(invalid("sslkey needs sslcert too")),
            // Without `sslkey`, the certificate's file must hold the key too.
            (certificate, key) => certificate.map(|certificate| (certificate.clone(), key.unwrap_or(certificate))),
        };
        // The driver's own message may quote a part of the password.
        let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(|_| {
            invalid("write it as postgres://USER:PASSWORD@HOST:PORT/NAME, percent-encoded, with known options only")
        })?;
        let by_default = if authority.as_deref() == Some("system") { "verify-full" } else { "prefer" };
        let unless_asked = if authority.is_some() { Check::Authority } else { Check::Nothing };
        let (mode, check) = match mode.unwrap_or(by_default) {
            "disable" => (SslMode::Disable, Check::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, unless_asked),
            "require" => (SslMode::Require, unless_asked),
            "verify-ca" => (SslMode::Require, Check::Authority),
            "verify-full" => (SslMode::Require, Check::Name),
            _ => return Err(invalid("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")),
        };
        let file = authority.filter(|file| file != "system").map(|file| file.into_owned().into());
        // Anyone can get a certificate from a public CA, so with the system's CAs the host name is checked too.
        let check = if check == Check::Authority && file.is_none() { Check::Name } else { check };
        config.ssl_mode(mode);
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if config.get_application_name().is_none() {
            config.application_name("waypost");
        }
        Ok(Self { config, trust: Trust { check, file, identity } })
    }
}

fn invalid(cure: &str) -> StoreError {
    StoreError(format!("the PostgreSQL URL is not valid; {cure}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(query: &str) -> Result<Address, String> {
        Address::parse(&format!("postgres://user:hunter2@db.test/name?{query}")).map_err(|error| error.0)
    }

    #[test]
    fn a_client_certificate_and_a_poolers_options_are_taken() {
        let address = parse("sslcert=%2Fa%20b.pem&sslkey=k.pem&pgbouncer=true&connection_limit=1").unwrap();
        assert_eq!(address.trust.identity, Some(("/a b.pem".into(), "k.pem".into())));
        assert!(address.trust.connector().err().unwrap().starts_with("sslcert /a b.pem"));
    }

    #[test]
    fn a_wrong_option_is_named_and_a_password_is_not() {
        let cases = [("colour=red", "`colour`"), ("connect_timeout=x", "`connect_timeout`"), ("sslkey=k", "sslcert")];
        for (query, named) in cases {
            let error = parse(query).err().unwrap();
            assert!(error.contains(named) && !error.contains("hunter2"), "{error}");
        }
        assert!(!Address::parse("postgres://user:hun?ter=2@db.test:port/name").err().unwrap().0.contains("ter"));
    }
}
