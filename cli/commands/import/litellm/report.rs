//! What an import left out or changed. It names settings and never their values, which may be secrets.

use std::fmt;

use indexmap::IndexSet;
use wildmatch::WildMatch;

use super::source::Source;

const CHECK_LOST: &str = "requests are NOT checked; write it as a plugin with an `llm_request` hook";
const BUDGET_LOST: &str = "this limit is NOT enforced; give each key or team a `budget`, `rpm` and `tpm`";

/// A setting's name as a pattern, whether its loss lets through what LiteLLM refused, and what to do. The first wins.
const ADVICE: [(&str, bool, &str); 23] = [
    ("*guardrail*", true, CHECK_LOST),
    ("*moderation*", true, CHECK_LOST),
    ("blocked_user_list", true, CHECK_LOST),
    ("banned_keywords_list", true, CHECK_LOST),
    ("custom_auth*", true, "callers need a Waypost key; issue or import those, or use `server.oidc`"),
    ("*jwt*", true, "callers need a Waypost key, until you set `server.oidc`"),
    ("allowed_*", true, "this restriction is NOT enforced; apply it in a key's `models`, or in front of Waypost"),
    ("access_groups", true, "list the routes in each key's or team's `models`"),
    ("team_id", true, "any key can use this model; list the routes in each key's or team's `models`"),
    ("*budget*", true, BUDGET_LOST),
    ("*key_generate_params", true, "give `expires` and limits when you create each key"),
    ("*max_parallel_requests", true, BUDGET_LOST),
    (
        "callbacks",
        true,
        "if one checks or masks requests, they are NOT checked; for logging, use /metrics or OpenTelemetry",
    ),
    ("*callback*", false, "use the ledger, /metrics, OpenTelemetry or a plugin's observer hooks"),
    (
        "database_url",
        false,
        "keys, teams and spending are not read from it; import the keys, and set `store.database_url` to a new database",
    ),
    ("redis*", false, "set `store.redis_url`, so that replicas share their limits"),
    ("context_window_fallbacks", false, "add those targets to the route; an overflow moves on to a larger one"),
    ("content_policy_fallbacks", false, "add those targets to the route, and set its `content_policy_fallback: true`"),
    ("drop_params", false, "Waypost always drops what a model refuses, and names it in x-waypost-changed"),
    ("modify_params", false, "Waypost always adapts a request to its model"),
    ("aws_*", false, "Waypost uses the AWS credential chain, such as AWS_ACCESS_KEY_ID or a role"),
    ("vertex_credentials", false, "set GOOGLE_APPLICATION_CREDENTIALS to that file"),
    ("api_version", false, "Waypost calls Azure's v1 API, which has no versions"),
];

#[derive(Default)]
pub(super) struct Report {
    protections: IndexSet<String>,
    models: IndexSet<String>,
    others: IndexSet<String>,
    changes: IndexSet<String>,
}

impl Report {
    /// Reports all that was not taken from `source`.
    pub(super) fn leave_out(&mut self, source: Source) {
        for key in source.rest.keys() {
            let known = ADVICE.iter().find(|(pattern, ..)| WildMatch::new(pattern).matches(key));
            // A typo such as `{api_key:abc}` makes a secret part of the key.
            let path = source.path_of(key.split([':', '=', ' ']).next().unwrap_or_default());
            match known {
                Some((_, true, advice)) => self.protections.insert(format!("{path}: {advice}")),
                Some((_, false, advice)) => self.others.insert(format!("{path}: {advice}")),
                None => self.others.insert(path),
            };
        }
    }

    pub(super) fn leave_out_protection(&mut self, path: &str, advice: &str) {
        self.protections.insert(format!("{path}: {advice}"));
    }

    pub(super) fn leave_out_model(&mut self, path: &str, why: &str) {
        self.models.insert(format!("{path}: {why}"));
    }

    pub(super) fn change(&mut self, path: &str, how: &str) {
        self.changes.insert(format!("{path}: {how}"));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (heading, lines) in [
            ("WARNING: these protections were left out. Replace them before you send traffic:", &self.protections),
            ("WARNING: these models were left out:", &self.models),
            ("Also left out:", &self.others),
            ("Carried over with a difference:", &self.changes),
        ] {
            let lines: String =
                lines.iter().map(|line| format!("  {}\n", line.replace(char::is_control, "?"))).collect();
            if !lines.is_empty() {
                writeln!(f, "{heading}\n{lines}")?;
            }
        }
        write!(f, "Save the config, set the variables that it names, and run `waypost check --strict`.")
    }
}
