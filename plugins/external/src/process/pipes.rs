//! Reads and writes a process's standard streams. A task that returns an error message gets the process killed.

use std::{future, sync::Arc};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::{sync::mpsc, task::JoinSet};

use super::message::{Message, parse};
use super::output_log::OutputLog;
use crate::{calls::Calls, error::CallError, host_slot::HostSlot, launch::Launch, services};

const MAX_MESSAGE_BYTES: usize = 64 << 20;
const MAX_LOG_LINE_BYTES: usize = 16 << 10;
const MAX_OPEN_REQUESTS: usize = 2048;
/// These calls carry no user's text, so their errors are always logged whole.
const METHODS_WITHOUT_PROMPTS: [&str; 3] = ["initialize", "auth.resolve", "credential.fetch"];

/// Writes to standard input, and never returns. A broken pipe is ignored, because the exit status explains it better.
pub(super) async fn write(mut input: ChildStdin, mut lines: mpsc::Receiver<Vec<u8>>) -> String {
    while let Some(line) = lines.recv().await
        && input.write_all(&line).await.is_ok()
    {}
    future::pending().await
}

/// Reads standard output: delivers answers and serves requests. Returns `Ok` when the process closes it.
pub(super) async fn read(
    output: ChildStdout,
    calls: &Arc<Calls>,
    launch: &Arc<Launch>,
    host: &HostSlot,
) -> Result<(), String> {
    let (mut output, mut output_log) = (BufReader::new(output), OutputLog::new(launch));
    let mut requests = JoinSet::new();
    while let Some(line) = next_line(&mut output, MAX_MESSAGE_BYTES).await {
        if line.len() == MAX_MESSAGE_BYTES {
            return Err(format!("it wrote a line of more than {} MiB", MAX_MESSAGE_BYTES >> 20));
        }
        match serde_json::from_slice(&line) {
            Ok(Message { id: Some(id), method: Some(method), params, .. }) => {
                while requests.try_join_next().is_some() {}
                if requests.len() >= MAX_OPEN_REQUESTS {
                    return Err(format!("it has more than {MAX_OPEN_REQUESTS} requests open"));
                }
                let (calls, launch, host) = (calls.clone(), launch.clone(), host.clone());
                requests.spawn(async move {
                    let served = async { services::serve(&method, parse(params)?, &calls, &launch, &host).await };
                    let reply = match served.await {
                        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
                        Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error.to_json()}),
                    };
                    calls.reply(&reply).await;
                });
            }
            Ok(Message { id: Some(id), result, error, .. }) => {
                let outcome = match error {
                    None => parse(result).map_err(|_| CallError::Malformed),
                    Some(error) => {
                        let call = id.as_u64().and_then(|id| calls.get(id));
                        let name = call.map_or("unknown".to_owned(), |(options, _)| options.name);
                        let error = raised(&error, &name, launch);
                        output_log.report(&format!("{name}: {}", error.for_log()));
                        Err(error)
                    }
                };
                if !id.as_u64().is_some_and(|id| calls.finish(id, outcome)) {
                    output_log.count(line.len())?;
                }
            }
            Ok(Message { method: Some(method), params, .. }) if method == "variable.missing" => {
                output_log.count(line.len())?;
                let params = parse(params).unwrap_or_default();
                let name = params["name"].as_str().unwrap_or_default();
                // Before Waypost is serving, such reads are reported with the plugin's other warnings.
                let warning = launch.missing_variables.record(name, &launch.name, &launch.entry);
                if let Some(warning) = warning.filter(|_| host.get().is_some()) {
                    tracing::warn!("plugin {}: {warning}", launch.name);
                }
            }
            // A malformed message may contain a credential, so its text is not logged.
            _ if line.starts_with(b"{") => {
                output_log.count(line.len())?;
                output_log.report("it wrote JSON that is neither a request nor an answer");
            }
            _ => output_log.log(&line)?,
        }
    }
    Ok(())
}

/// Reads a plugin's error object. Its message may quote a prompt, so by default the log gets only `data.summary`.
fn raised(error: &Value, call_name: &str, launch: &Launch) -> CallError {
    let message = launch.sanitize(error["message"].as_str().unwrap_or("it failed"));
    let logged = match error["data"]["summary"].as_str() {
        _ if launch.log_prompts || METHODS_WITHOUT_PROMPTS.contains(&call_name) => message.clone(),
        Some(summary) => launch.sanitize(summary),
        None => format!("error {}; set ledger.prompts to log its message", error["code"].as_i64().unwrap_or_default()),
    };
    CallError::Raised { message, logged }
}

/// Logs the process's standard error, and keeps its last line.
pub(super) async fn log(errors: ChildStderr, launch: &Launch, last: &mut Vec<u8>) -> Result<(), String> {
    let (mut errors, mut output_log) = (BufReader::new(errors), OutputLog::new(launch));
    while let Some(line) = next_line(&mut errors, MAX_LOG_LINE_BYTES).await {
        output_log.log(&line)?;
        *last = line;
    }
    Ok(())
}

async fn next_line(pipe: &mut BufReader<impl AsyncRead + Unpin>, limit: usize) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    pipe.take(limit as u64).read_until(b'\n', &mut line).await.ok().filter(|length| *length > 0).map(|_| line)
}
