//! `server.oidc`.

use std::time::Duration;

use url::Url;

use super::server::{access_key, positive_duration};
use crate::reader::{Section, Setting, Severity};
use crate::{OidcClient, OidcSettings, is_private_transport};

const SESSION: Duration = Duration::from_secs(8 * 60 * 60);

pub(super) fn oidc(setting: &Setting<'_>) -> Option<OidcSettings> {
    setting.node?;
    let mut section = setting.section();
    let issuer = section.get("issuer").parse("an https URL, or an http one on loopback", |text| {
        Url::parse(text).ok().filter(|url| is_private_transport(url) && has_no_extras(url)).map(|_| text.to_owned())
    });
    let (audience, client) = (section.get("audience").texts(), client(&mut section));
    if section.get("issuer").is_blank() || (audience.is_empty() && section.get("client_id").is_blank()) {
        setting.fail("needs an `issuer`, and an `audience` for callers' tokens or a `client_id` for the console");
    }
    let team_claim = section.get("team_claim").text().unwrap_or_else(|| "groups".to_owned());
    let mut roles = section.get("roles").section();
    let (admins, viewers) = (roles.get("admin").texts(), roles.get("viewer").texts());
    roles.finish(Severity::Error, &[]);
    let user_claim = section.get("user_claim").text().unwrap_or_else(|| "sub".to_owned());
    let role_claim = section.get("role_claim").text().unwrap_or_else(|| team_claim.clone());
    let default_team = section.get("default_team").text();
    section.finish(Severity::Error, &[]);
    Some(OidcSettings {
        issuer: issuer?,
        audience,
        user_claim,
        team_claim,
        default_team,
        role_claim,
        admins,
        viewers,
        client,
    })
}

fn client(section: &mut Section<'_>) -> Option<OidcClient> {
    let [id, secret, redirect, scopes, session] =
        ["client_id", "client_secret", "redirect_url", "scopes", "session"].map(|key| section.get(key));
    if [&id, &secret, &redirect, &scopes, &session].iter().all(|setting| setting.node.is_none()) {
        return None;
    }
    if id.is_blank() || redirect.is_blank() {
        section.setting.fail("needs `client_id` and `redirect_url` for the console's sign-on");
    }
    let expected = "Waypost's https address and /auth/callback, as in https://waypost.example.com/auth/callback";
    let redirect_url = redirect.parse(expected, |text| {
        let url = Url::parse(text).ok().filter(|url| is_private_transport(url) && has_no_extras(url))?;
        url.path().ends_with("/auth/callback").then(|| text.to_owned())
    });
    let mut scopes = if scopes.is_set() { scopes.texts() } else { vec!["profile".to_owned(), "email".to_owned()] };
    scopes.retain(|scope| scope != "openid");
    scopes.insert(0, "openid".to_owned());
    let (secret, session) = (secret.node.and_then(|_| access_key(&secret)), positive_duration(&session));
    Some(OidcClient {
        id: id.text()?,
        secret,
        redirect_url: redirect_url?,
        scopes,
        session: session.unwrap_or(SESSION),
    })
}

fn has_no_extras(url: &Url) -> bool {
    url.username().is_empty() && url.password().is_none() && url.query().is_none() && url.fragment().is_none()
}
