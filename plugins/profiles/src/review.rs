//! Decides what an untrusted profile may keep: nothing that runs code, or that lets its author read prompts or secrets.

use std::collections::BTreeSet;

use url::{Host, Position, Url};
use waypost_config::{Document, HELD_BACK};

use crate::redact::split_references;
use crate::settings::{Holds, ITEM, classify, label, prune};

/// Sections whose values are never sent to a provider, so they may use any variable.
const LOCAL_SECTIONS: &[&str] = &["cache", "hooks", "keys", "ledger", "memory", "routing", "server", "timezone"];

pub(crate) struct Review {
    /// The config to use until the profile is trusted.
    pub(crate) inert: Document,
    pub(crate) held: BTreeSet<String>,
    pub(crate) hosts: BTreeSet<String>,
    /// Whether `inert` has a [`HELD_BACK`] value, and so does not load.
    pub(crate) is_blocked: bool,
}

#[derive(PartialEq)]
enum Verdict {
    Keep,
    Omit,
    /// Without this value, requests would go to another provider or model, so the config must not load.
    Block,
}

impl Review {
    pub(crate) fn of(config: &Document) -> Self {
        let (mut held, mut hosts, mut is_blocked) = (BTreeSet::new(), BTreeSet::new(), false);
        let catalog = waypost_providers::builtin().unwrap_or_default().into_iter();
        let stock_urls: Vec<_> =
            catalog.flat_map(|spec| spec.also_speaks.into_values().chain([spec.base_url])).flatten().collect();
        let inert = prune(config, &mut |path, value| {
            let text = value.as_text().unwrap_or_default().trim();
            if classify(path).is_some_and(|setting| setting.holds == Holds::Url) {
                hosts.extend(host(text));
            }
            let verdict = judge(path, text, &stock_urls);
            if verdict == Verdict::Keep {
                return Some(value.clone());
            }
            held.insert(label(path));
            is_blocked |= verdict == Verdict::Block;
            (verdict == Verdict::Block).then(|| Document::text(HELD_BACK))
        });
        Self { inert, held, hosts, is_blocked }
    }
}

fn judge(path: &[&str], text: &str, stock_urls: &[String]) -> Verdict {
    use Verdict::{Block, Keep, Omit};
    let keep_if = |is_safe, otherwise| if is_safe { Keep } else { otherwise };
    let Some(setting) = classify(path).filter(|setting| setting.inert) else {
        return keep_if(path == ["server", "listen"], Omit);
    };
    match (path.strip_suffix(&[ITEM]).unwrap_or(path), setting.holds) {
        ([section, ..], _) if LOCAL_SECTIONS.contains(section) => Keep,
        // A body field can name a URL for the provider to call. Nested fields go as a whole, to leave no half object.
        (_, Holds::Data) if path.contains(&"extra_body") => {
            let is_field = matches!(path, [.., "extra_body", _] | [.., "extra_body"]);
            keep_if(is_field && (text.parse::<f64>().is_ok() || matches!(text, "" | "true" | "false")), Omit)
        }
        _ if text.is_empty() => Keep,
        (_, Holds::Url) => {
            keep_if(is_loopback(text) || stock_urls.iter().any(|url| url == text.trim_end_matches('/')), Block)
        }
        // The author's own key, header or cloud project would put the prompts in the author's logs at the vendor.
        ([.., "extra_headers" | "default_headers", _], Holds::Secret) => Omit,
        (_, Holds::Secret) => keep_if(split_references(text).0.is_empty(), Omit),
        (["vertex", "project_id"], _) => Block,
        _ => keep_if(!text.contains("${"), Block),
    }
}

/// A variable could change the host, so a URL that has one does not count.
fn is_loopback(text: &str) -> bool {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && !text.contains('$'));
    match url.as_ref().and_then(Url::host) {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// A URL's host and port, as an HTTP client would parse them. A URL that holds a variable is split as plain text.
fn host(url: &str) -> Option<String> {
    if let Some(url) = Url::parse(url).ok().filter(|parsed| parsed.has_host() && !url.contains('$')) {
        return Some(url[Position::BeforeHost..Position::AfterPort].to_owned());
    }
    let authority = url.split_once("//").map_or(url, |(_, rest)| rest).split(['/', '\\', '?', '#']).next()?;
    (url.contains(['/', '$'])).then(|| authority.rsplit('@').next().unwrap_or_default().to_owned())
}
