//! `waypost requests` and `waypost audit`, which search the database a page at a time.

use jiff::Timestamp;
use serde_json::Value;
use waypost_proxy::{audit, requests};
use waypost_registry::CommandError;

use super::keys::admin_error;
use crate::output::{self, plain};
use crate::{args::Format, context::Context};

#[derive(clap::Args)]
#[group(skip)]
struct PageArgs {
    /// A date, a time such as 2027-01-31T12:00Z, or a time ago such as 24h
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// The end of the range, written as --since is
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// How many to show, up to 1000 [default: 100]
    #[arg(long, value_name = "N")]
    limit: Option<String>,
    /// Continue where an earlier page ended
    #[arg(long)]
    cursor: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Requests {
    /// Show this request in full, as its x-request-id names it
    #[arg(conflicts_with_all = ["key", "team", "user", "outcome", "since", "until", "limit", "cursor"])]
    id: Option<String>,
    /// Only this key's
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// Only this team's
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Only this end user's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// One of ok, cached, refused, failed, broken and cancelled
    #[arg(long)]
    outcome: Option<String>,
    #[command(flatten)]
    page: PageArgs,
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Audit {
    /// Who made the change: operator, oidc:USER, cli:LOGIN or config
    #[arg(long)]
    actor: Option<String>,
    /// Such as key.create
    #[arg(long)]
    action: Option<String>,
    /// The name of what was changed
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    #[command(flatten)]
    page: PageArgs,
}

impl PageArgs {
    fn parameters<'a>(
        &'a self,
        filters: Vec<(&'a str, &'a Option<String>)>,
    ) -> impl Iterator<Item = (&'a str, &'a String)> {
        let own = [("since", &self.since), ("until", &self.until), ("limit", &self.limit), ("cursor", &self.cursor)];
        filters.into_iter().chain(own).filter_map(|(name, value)| Some((name, value.as_ref()?)))
    }

    fn print(&self, page: &Value, list: &str, columns: &[&str]) -> Result<(), CommandError> {
        let rows = page[list].as_array().map(Vec::as_slice).unwrap_or_default();
        if self.format.json {
            return Ok(output::json(page)?);
        }
        if rows.is_empty() {
            return Ok(output::line(format_args!("No {list} are on record for that."))?);
        }
        let cells = |row: &Value| columns.iter().map(|name| cell(name, &row[name])).collect::<Vec<_>>();
        output::table(columns.iter().map(|name| title(name).to_uppercase()), rows.iter().map(cells))?;
        if let Some(cursor) = page["next_cursor"].as_str() {
            output::note(format_args!("There are more. Add --cursor {cursor} to see them."));
        }
        Ok(())
    }
}

pub(crate) async fn requests(context: &Context, args: Requests) -> Result<(), CommandError> {
    let stores = context.stores()?;
    if let Some(id) = &args.id {
        let request = requests::show(&stores, id, None, true).await?;
        return if args.page.format.json { Ok(output::json(&request)?) } else { print_request(&request) };
    }
    let filters = vec![("key", &args.key), ("team", &args.team), ("user", &args.user), ("outcome", &args.outcome)];
    let page =
        requests::search(&stores, requests::query(args.page.parameters(filters)).map_err(admin_error)?, true).await?;
    args.page.print(&page, "requests", &["unix_millis", "id", "key", "team", "user", "model", "outcome", "cost_usd"])
}

pub(crate) async fn audit(context: &Context, args: Audit) -> Result<(), CommandError> {
    let filters = vec![("actor", &args.actor), ("action", &args.action), ("target", &args.target)];
    let page =
        audit::search(&context.stores()?, audit::query(args.page.parameters(filters)).map_err(admin_error)?).await?;
    args.page.print(&page, "events", &["unix_millis", "actor", "action", "target", "details"])
}

/// One line for each field that has a value, and for each item of a list.
fn print_request(request: &Value) -> Result<(), CommandError> {
    for (name, value) in request.as_object().into_iter().flatten() {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for value in values.iter().filter(|value| name == "cost_usd" || (!value.is_null() && *value != "")) {
            output::line(format_args!("{:20} {}", title(name), cell(name, value)))?;
        }
    }
    Ok(())
}

fn title(name: &str) -> &str {
    match name {
        "unix_millis" => "time",
        "cost_usd" => "cost",
        name => name,
    }
}

fn cell(name: &str, value: &Value) -> String {
    let time = value.as_i64().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    match name {
        "unix_millis" => time.map(|time| format!("{time:.0}")).unwrap_or_default(),
        "cost_usd" => value.as_f64().map_or("unpriced".to_owned(), |usd| format!("${usd:.6}")),
        _ if value == "" => "-".to_owned(),
        _ => plain(value),
    }
}
