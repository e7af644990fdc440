use serde_json::Value;
use waypost_proxy::usage;
use waypost_registry::CommandError;

use super::keys::admin_error;
use crate::{args::Format, context::Context, output};

const COLUMNS: [(&str, &str); 6] = [
    ("requests", "REQUESTS"),
    ("failed", "FAILED"),
    ("input_tokens", "INPUT"),
    ("cache_read_tokens", "CACHED"),
    ("output_tokens", "OUTPUT"),
    ("cost_usd", "COST"),
];

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Usage {
    /// Some of model, provider, key, task, surface, plugin, day, team, route, user and tag [default: model]
    #[arg(long, value_name = "NAMES")]
    by: Option<String>,
    /// The first day in UTC: a date, or days back such as 7d
    #[arg(long, value_name = "DAY")]
    since: Option<String>,
    /// The last day
    #[arg(long, value_name = "DAY")]
    until: Option<String>,
    /// Only this key's
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// Only this team's
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Only this route's
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
    /// Only this end user's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only those with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    format: Format,
}

pub(crate) async fn run(context: &Context, args: Usage) -> Result<(), CommandError> {
    let given = [("by", args.by), ("since", args.since), ("until", args.until), ("key", args.key)];
    let filters = [("team", args.team), ("route", args.route), ("user", args.user), ("tag", args.tag)];
    let query = usage::query(given.into_iter().chain(filters).filter_map(|(name, value)| Some((name, value?))))
        .map_err(admin_error)?;
    let report = usage::report(&context.stores()?, &query).await?;
    if args.format.json {
        return Ok(output::json(&report)?);
    }
    let names: Vec<String> = query.group_by.iter().map(|by| output::plain(&serde_json::json!(by))).collect();
    let groups = report["groups"].as_array().map(Vec::as_slice).unwrap_or_default();
    if args.csv {
        return Ok(output::part(&usage::to_csv(&query, &report))?);
    }
    if groups.is_empty() {
        return Ok(output::line("No requests are on record for that.")?);
    }

    let cell = |row: &Value, name: &str| match &row[name] {
        Value::Null if name == names[0] => "total".to_owned(),
        Value::String(text) if text.is_empty() => "-".to_owned(),
        cost if name == "cost_usd" => format!("${:.4}", cost.as_f64().unwrap_or_default()),
        value => output::plain(value),
    };
    let columns = || names.iter().map(String::as_str).chain(COLUMNS.map(|(name, _)| name));
    let header = names.iter().map(|name| name.to_uppercase()).chain(COLUMNS.map(|(_, title)| title.to_owned()));
    let rows = groups.iter().chain([&report]).map(|row| columns().map(|name| cell(row, name)).collect::<Vec<_>>());
    output::table(header, rows)?;
    for (count, what) in [("estimated", "have estimated tokens"), ("unpriced", "used a model whose price is unknown")] {
        if report[count] != 0 {
            output::note(format_args!("{} of these requests {what}.", report[count]));
        }
    }
    Ok(())
}
