//! The work of a run: call the model, and deliver its answer.

use futures_util::{StreamExt, future::join_all};
use serde_json::{Value, json};
use tokio::time::timeout;
use waypost_registry::{Completed, Completion, Host, Origin, TurnEvent, store::Money};

use crate::job::{Job, no_skill};
use crate::store::{Run, Status};
use crate::{cycle::Cycle, jobs::Jobs};

const MAX_KEPT_BYTES: usize = 32 << 10;
/// An answer that starts with this is not delivered.
const SILENT: &str = "[SILENT]";

pub(crate) async fn perform(jobs: &Jobs, job: &Job, run: &mut Run) {
    let (host, mut answer) = (&*jobs.host, String::new());
    let error = work(jobs, job, run, &mut answer).await.err();
    let undelivered = match &error {
        Some(error) => deliver(host, job, &format!("The job {} failed: {error}\n\n{answer}", job.name)).await,
        None if answer.trim().is_empty() || answer.trim_start().starts_with(SILENT) => Vec::new(),
        None => deliver(host, job, &answer).await,
    };
    run.status = match error {
        Some(_) => Status::Failed,
        None if undelivered.is_empty() => Status::Ok,
        None => Status::Undelivered,
    };
    run.error = error.into_iter().chain(undelivered).reduce(|all, more| format!("{all}; {more}"));
}

/// The model's text is written to `answer`, so that the caller has it even if a later step fails.
async fn work(jobs: &Jobs, job: &Job, run: &mut Run, answer: &mut String) -> Result<(), String> {
    let origin = job.origin(&run.id);
    let cycle = if job.is_persistent() { Some(Cycle::begin(jobs, job, &origin, run).await?) } else { None };

    let late = |_| format!("it took more than {}; raise its `timeout`", humantime::format_duration(job.timeout));
    let asking = timeout(job.timeout, ask(&*jobs.host, job, cycle.as_ref(), run));
    let outcome = asking.await.map_err(late).flatten().and_then(|completed| read(completed, run, answer));

    let Some(mut cycle) = cycle else { return outcome };
    if let Err(error) = outcome {
        // Tools may have had effects, so journal the failure. An error in doing so must not hide the original one.
        cycle.write_journal(&format!("This cycle failed: {error}")).await.ok();
        return Err(error);
    }
    cycle.write_journal(answer).await?;
    let output = run.output.trim().trim_start_matches(SILENT).trim_start();
    if !output.is_empty() {
        cycle.remember(output).await?;
    }
    Ok(())
}

async fn ask(host: &dyn Host, job: &Job, cycle: Option<&Cycle<'_>>, run: &mut Run) -> Result<Completed, String> {
    let (spec, model) = (&job.spec, job.spec.model());
    let origin = job.origin(&run.id);
    let messages = messages(host, job, cycle, &origin).await?;
    let body = json!({"model": model.as_deref().unwrap_or("auto"), "messages": messages});
    let request =
        Completion { provider: spec.provider.clone(), max_rounds: spec.max_rounds, ..Completion::new(body, origin) };
    let tools: Vec<_> = spec.tools.iter().map(String::as_str).collect();
    let mut events = host.run_turn(request, &tools);
    while let Some(event) = events.next().await {
        match event {
            TurnEvent::Routed(route) if run.routes.last() != Some(&route) => run.routes.push(route),
            TurnEvent::End(outcome) => return outcome.map_err(|error| error.message),
            _ => {}
        }
    }
    Err("the turn ended with no answer".to_owned())
}

async fn messages(
    host: &dyn Host,
    job: &Job,
    cycle: Option<&Cycle<'_>>,
    origin: &Origin,
) -> Result<Vec<Value>, String> {
    let (identity, prompt) = match cycle {
        Some(cycle) => (cycle.identity().await?, cycle.prompt().await?),
        None => (None, job.spec.prompt.clone()),
    };
    let (registries, mut instructions) = (host.registries(), Vec::from_iter(identity));
    for name in &job.spec.skills {
        let skill = registries.skills.get(name).ok_or_else(|| no_skill(name))?;
        instructions.push(skill.instructions(origin).await.map_err(|error| error.message)?);
    }
    let system = (!instructions.is_empty()).then(|| json!({"role": "system", "content": instructions.join("\n\n")}));
    Ok(system.into_iter().chain([json!({"role": "user", "content": prompt})]).collect())
}

fn read(completed: Completed, run: &mut Run, answer: &mut String) -> Result<(), String> {
    let Completed { body, provider, model, cost, .. } = completed;
    (run.provider, run.model, run.cost_usd) = (Some(provider), Some(model), cost.map(Money::usd));
    let (message, stop) = (&body["choices"][0]["message"], &body["choices"][0]["finish_reason"]);
    *answer = message["content"].as_str().or(message["refusal"].as_str()).unwrap_or_default().to_owned();
    run.output = answer[..answer.floor_char_boundary(MAX_KEPT_BYTES)].to_owned();
    if run.output.len() < answer.len() {
        run.output += "\n[The rest was not kept.]";
    }
    let is_cut = stop == "length" || stop == "content_filter";
    if is_cut { Err(format!("the answer was cut short ({stop})")) } else { Ok(()) }
}

/// Sends `text` to the job's destinations, and returns an error message for each that failed.
async fn deliver(host: &dyn Host, job: &Job, text: &str) -> Vec<String> {
    let adapters = &host.registries().platform_adapters;
    let sends = job.spec.deliver.iter().map(|name| async move {
        let why = match adapters.get(name) {
            Some(adapter) => adapter.send(text).await.err()?.0,
            None => "there is no such destination".to_owned(),
        };
        Some(format!("not delivered to {name}: {why}"))
    });
    join_all(sends).await.into_iter().flatten().collect()
}
