//! The limits that `waypost keys` and `waypost teams` share: their flags, and how they are shown.

use serde_json::{Value, json};
use waypost_config::bad_usage;
use waypost_registry::CommandError;

use crate::output::{self, plain};

const PERIODS: [&str; 4] = ["day", "week", "month", "total"];

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct LimitArgs {
    /// The routes, aliases, tasks, models and patterns that it may use [for a new one: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', alias = "routes")]
    models: Option<Vec<String>>,
    /// Requests a minute
    #[arg(long, value_name = "N")]
    rpm: Option<u32>,
    /// Tokens a minute
    #[arg(long, value_name = "N")]
    tpm: Option<u32>,
    /// Requests in flight
    #[arg(long, value_name = "N")]
    concurrency: Option<u32>,
    /// The most that it may spend
    #[arg(long, value_name = "USD")]
    budget: Option<String>,
    /// The budget's period [for a new one: month]
    #[arg(long, requires = "budget", value_parser = PERIODS)]
    per: Option<String>,
    /// The most that each of its end users may spend
    #[arg(long, value_name = "USD")]
    user_budget: Option<String>,
    /// The period of an end user's budget [for a new one: month]
    #[arg(long, value_name = "PER", requires = "user_budget", value_parser = PERIODS)]
    user_per: Option<String>,
}

impl LimitArgs {
    /// The limits that were given on the command line, and `more`, as a JSON object.
    pub(super) fn fields(&self, is_new: bool, more: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
        let budget = |usd: &Option<String>, per: &Option<String>| {
            let per = per.as_deref().or(is_new.then_some("month"));
            json!(usd.as_ref().map(|usd| per.map_or(json!({"usd": usd}), |per| json!({"usd": usd, "per": per}))))
        };
        let fields = [
            ("budget", budget(&self.budget, &self.per)),
            ("user_budget", budget(&self.user_budget, &self.user_per)),
            ("rpm", json!(self.rpm)),
            ("tpm", json!(self.tpm)),
            ("concurrency", json!(self.concurrency)),
            ("models", json!(self.models)),
        ];
        fields.into_iter().chain(more).filter(|(_, value)| !value.is_null()).collect()
    }
}

/// Adds the limits to lift to a merge patch.
pub(super) fn with_unset(mut patch: Value, unset: Vec<String>) -> Result<Value, CommandError> {
    for name in unset {
        if patch.get(&name).is_some() {
            return Err(bad_usage(format!("`{name}` is both set and unset; give one")));
        }
        patch[name] = Value::Null;
    }
    Ok(patch)
}

/// Those of `names` that a key or a team has, on one line.
pub(super) fn summary(holder: &Value, names: &[&str]) -> String {
    let limit = |name: &&str| match &holder[name] {
        Value::Null => None,
        Value::Array(names) if names.is_empty() && *name != "models" => None,
        Value::Array(names) => Some(format!("{name} {}", names.iter().map(plain).collect::<Vec<_>>().join(","))),
        Value::Object(budget) => {
            let whose = if *name == "user_budget" { " for each user" } else { "" };
            Some(format!("${}/{}{whose}", budget["usd"].as_f64()?, plain(&budget["per"])))
        }
        value => Some(format!("{name} {}", plain(value))),
    };
    names.iter().filter_map(limit).collect::<Vec<_>>().join("; ")
}

/// Says what a key or a team has after a change.
pub(super) fn print_changed(kind: &str, holder: &Value, names: &[&str]) -> Result<(), CommandError> {
    let limits = Some(summary(holder, names)).filter(|limits| !limits.is_empty());
    let (name, limits) = (plain(&holder["name"]), limits.as_deref().unwrap_or("no limit"));
    output::line(format_args!("The {kind} `{name}` now has: {limits}"))?;
    warn(holder);
    Ok(())
}

pub(super) fn warn(holder: &Value) {
    for warning in holder["warnings"].as_array().into_iter().flatten() {
        output::note(format_args!("warning: {}", plain(warning)));
    }
}

pub(super) fn spent(holder: &Value) -> String {
    format!("${:.4}", holder["spent_usd"].as_f64().unwrap_or_default())
}
