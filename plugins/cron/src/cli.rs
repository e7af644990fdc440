//! `waypost cron`. It works directly on the database, so it needs no running server.

use std::io::{self, Write};
use std::sync::Arc;

use clap::{ArgMatches, Command, arg, value_parser};
use comfy_table::{Table, presets};
use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use waypost_config::bad_usage;
use waypost_registry::{Audited, CliCommand, CliHost, CommandError};

use crate::{error::Error, job::Settings, jobs::Jobs, runner::Runner};

/// A table column: its title, and a JSON pointer to its value.
type Column = (&'static str, &'static str);

#[rustfmt::skip]
const JOB_COLUMNS: &[Column] = &[
    ("NAME", "/name"), ("SCHEDULE", "/schedule"), ("ZONE", "/timezone"), ("STATE", "/state"), ("NEXT", "/next_run"),
    ("LAST", "/last_run/status"),
];
const RUN_COLUMNS: &[Column] =
    &[("STARTED", "/started"), ("STATUS", "/status"), ("MODEL", "/model"), ("OUTPUT", "/output"), ("ERROR", "/error")];

pub(crate) struct Cli(pub(crate) Runner);

impl CliCommand for Cli {
    fn definition(&self) -> Command {
        let json = || arg!(--json "Print JSON");
        let of_job = |name, about| Command::new(name).about(about).arg(arg!(<NAME> "The job's name"));
        let add = of_job("add", "Add a job").args([
            arg!(<SCHEDULE> "`0 9 * * 1-5`, `every 30m`, a time, or a delay such as `2h`"),
            arg!(<PROMPT> "What to ask"),
            arg!(--timezone <ZONE> "An IANA name [default: the config's `timezone`, or UTC]"),
            arg!(--provider <PROVIDER> "The provider to ask"),
            arg!(--model <MODEL> "A model, alias or route [default: the main model]"),
            arg!(--task <TASK> "An auxiliary task, in place of a model"),
            arg!(--tools <NAMES> "Tools, by name or pattern, with commas between").value_delimiter(','),
            arg!(--skills <NAMES> "Skills to follow").value_delimiter(','),
            arg!(--budget <USD> "The most to spend").value_parser(value_parser!(f64)),
            arg!(--per <PERIOD> "The budget's period")
                .value_parser(["day", "week", "month", "total"])
                .default_value("month"),
            arg!(--timeout <TIME> "The longest that the model and its tools may take [default: 10m]"),
            arg!(max_rounds: --"max-rounds" <COUNT> "The most model calls in a run [default: 10]")
                .value_parser(value_parser!(u64)),
            arg!(--deliver <NAMES> "Destinations for the answer").value_delimiter(','),
            arg!(--identity <FILE> "A Markdown file below the config's folder that says who the agent is"),
            arg!(--memory "Recall before each run, and remember after it"),
            json(),
        ]);
        Command::new("cron").about("Manage scheduled jobs").subcommand_required(true).subcommands([
            add,
            Command::new("list").about("Show every job").arg(json()),
            of_job("run", "Run a job now, in this process, and print its answer").arg(json()),
            of_job("pause", "Keep a job from coming due"),
            of_job("resume", "Let a paused job come due again"),
            of_job("remove", "Remove an added job, and its runs"),
            of_job("runs", "Show a job's latest runs").arg(json()),
        ])
    }

    fn audited(&self) -> Audited {
        Audited { subcommands: &["add", "run", "pause", "resume", "remove"], names: &["NAME"] }
    }

    fn run<'a>(&'a self, args: &'a ArgMatches, cli: &'a dyn CliHost) -> LocalBoxFuture<'a, Result<(), CommandError>> {
        Box::pin(async {
            let Some((action, args)) = args.subcommand() else { return Ok(()) };
            let jobs = Jobs::new(Arc::new(Settings::read(&cli.sources().load()?)?), cli.host().await?)?;
            self.act(&jobs, action, args).await.map_err(|error| match error.downcast_ref() {
                Some(Error::Invalid(message)) => bad_usage(message),
                _ => error,
            })
        })
    }
}

impl Cli {
    async fn act(&self, jobs: &Jobs, action: &str, args: &ArgMatches) -> Result<(), CommandError> {
        let name = args.try_get_one::<String>("NAME").ok().flatten().map_or("", String::as_str);
        let show = |value: Value, columns| match args.get_flag("json") {
            true => print(&format!("{value:#}")),
            false => print(&table(&value, columns)),
        };
        match action {
            "add" => show(jobs.add(fields(args)).await?, JOB_COLUMNS)?,
            "list" => show(jobs.list().await?.into(), JOB_COLUMNS)?,
            "runs" => show(json!(jobs.runs_of(&jobs.get(name).await?).await?), RUN_COLUMNS)?,
            "pause" => jobs.pause(name).await?,
            "resume" => jobs.resume(name).await?,
            "remove" => jobs.remove(name).await?,
            _ => {
                let mut interrupt = signal(SignalKind::interrupt())?;
                let mut running = self.0.start(jobs, jobs.get(name).await?, None).await?;
                // On Ctrl-C, stop the run cleanly, so that its lease is released and its spending is recorded.
                let run = tokio::select! {
                    run = &mut running => run?,
                    _ = interrupt.recv() => self.0.stop().then(|()| running).await?,
                };
                run.routes.iter().try_for_each(|route| writeln!(io::stderr(), "{route}"))?;
                print(&if args.get_flag("json") { format!("{:#}", json!(run)) } else { run.output })?;
                run.error.map_or(Ok(()), Err)?;
            }
        }
        Ok(())
    }
}

fn fields(args: &ArgMatches) -> Value {
    let mut fields = json!({"memory": args.get_flag("memory"), "max_rounds": args.get_one::<u64>("max_rounds")});
    for id in ["NAME", "SCHEDULE", "PROMPT", "timezone", "provider", "model", "task", "timeout", "identity"] {
        fields[id.to_lowercase()] = json!(args.get_one::<String>(id));
    }
    for id in ["tools", "skills", "deliver"] {
        fields[id] = args.get_many::<String>(id).into_iter().flatten().map(|name| name.trim()).collect();
    }
    if let Some(usd) = args.get_one::<f64>("budget") {
        fields["budget"] = json!({"usd": usd, "per": args.get_one::<String>("per")});
    }
    fields
}

fn table(items: &Value, columns: &[Column]) -> String {
    let cell = |item: &Value, pointer| {
        let text = item.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        format!("{:.60}", text.trim().lines().next().unwrap_or_default())
    };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(columns.iter().map(|(title, _)| title));
    for item in items.as_array().map_or(std::slice::from_ref(items), Vec::as_slice) {
        table.add_row(columns.iter().map(|(_, pointer)| cell(item, pointer)));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Prints without control characters, so that a model's output can't inject terminal escape sequences.
fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), ""))
}
