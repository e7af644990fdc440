//! Turns a person who signed on into a caller. The present config decides their team and role, at every request.

use std::sync::Arc;

use waypost_config::{Grant, OidcSettings};
use waypost_registry::{Caller, Key, Person, Role, Team};

use crate::{fingerprint::fingerprint, keys::callers::Denial, oidc::token::Claims};

/// `teams` are all that exist. `wanted` picks one for a person who is in several.
pub(super) fn caller<'a>(
    settings: &OidcSettings,
    claims: &Claims,
    teams: impl Iterator<Item = &'a Arc<Team>> + Clone,
    wanted: Option<&[u8]>,
) -> Result<Caller, Denial> {
    let selects = |team: &Team, group: &String| match &team.settings.groups[..] {
        [] => *team.name == **group,
        groups => groups.contains(group),
    };
    let own = claims.groups.iter().flat_map(|group| teams.clone().filter(move |team| selects(team, group)));
    let by_default = teams.clone().filter(|team| settings.default_team.as_deref() == Some(&team.name));
    let team = own.chain(by_default).find(|team| wanted.is_none_or(|name| name == team.name.as_bytes())).cloned();

    let has_any = |values: &[String]| claims.roles.iter().any(|value| values.contains(value));
    let role = match &team {
        None if wanted.is_some() => return Err(Denial::NotInTeam),
        _ if has_any(&settings.admins) => Role::Admin,
        _ if has_any(&settings.viewers) => Role::Viewer,
        Some(_) => Role::Member,
        None => return Err(Denial::NoTeam),
    };
    let all = || if role == Role::Admin { vec!["*".to_owned()] } else { Vec::new() };
    let grant = Grant {
        // With no team, nothing would limit what a viewer spends.
        models: (team.is_none() && role != Role::Admin).then(Vec::new),
        tools: all(),
        files: all(),
        team: team.as_ref().map(|team| team.name.to_string()),
        ..Grant::default()
    };
    // Names are metric labels, so people share their team's. Each has stored data of their own.
    let name = team.as_ref().map_or("oidc".to_owned(), |team| format!("oidc:{}", team.name)).into();
    let subject = fingerprint(format!("{}\0{}", settings.issuer, claims.subject).as_bytes());
    let owner = format!("oidc:{}", hex::encode(&subject[..16])).into();
    let person = Some(Person { user: claims.user.as_str().into(), role });
    Ok(Caller::Key(Arc::new(Key { name, owner, grant, team, person })))
}
