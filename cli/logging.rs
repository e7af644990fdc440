//! Logging to standard error: plain text on a terminal, and JSON lines otherwise.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::{fmt, time::Duration};

use serde::Serialize;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber, level_filters::LevelFilter};
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, filter::Targets, util::SubscriberInitExt};
use waypost_config::{ConfigError, Env, Place, Problem};

/// Lines beyond this backlog are dropped, so that a stalled log reader can't block requests.
const QUEUED_LINES: usize = 8192;

/// Starts logging on a background thread, which runs until the guard is dropped.
pub(crate) fn start(env: &Env) -> Result<WorkerGuard, ConfigError> {
    let wrong = |name: &str, cure: &str| Problem { place: Place(name.to_owned()), message: cure.to_owned() };
    let level = env.get("WAYPOST_LOG").unwrap_or("info").parse::<LevelFilter>();
    let level = level.map_err(|_| wrong("WAYPOST_LOG", "use off, error, warn, info or debug"))?;
    let is_json = match env.get("WAYPOST_LOG_FORMAT").map(str::to_ascii_lowercase).as_deref() {
        None => !io::stderr().is_terminal(),
        Some("json") => true,
        Some("text") => false,
        Some(_) => return Err(wrong("WAYPOST_LOG_FORMAT", "use text or json").into()),
    };
    // Libraries stay at warnings whatever the level: their debug output can hold headers and URLs.
    let filter = Targets::new().with_default(level.min(Level::WARN.into())).with_target("waypost", level);
    // `rmcp` quotes URLs even in its errors. Its callers log those errors anyway.
    let filter = filter.with_target("rmcp", LevelFilter::OFF);
    let lines = NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES);
    let (writer, guard) = lines.finish(BatchingWriter(BufWriter::new(io::stderr())));
    let colour = io::stderr().is_terminal() && env.get("NO_COLOR").is_none();
    let text = tracing_subscriber::fmt::layer().with_writer(writer.clone()).with_target(false).with_ansi(colour);
    let format = if is_json { JsonLines(writer).boxed() } else { text.boxed() };
    tracing_subscriber::registry().with(format).with(filter).try_init().ok();
    Ok(guard)
}

/// Sleeps after each flush, so that lines are written in batches and requests don't pay to wake the log thread.
struct BatchingWriter(BufWriter<io::Stderr>);

impl Write for BatchingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().inspect(|()| std::thread::sleep(Duration::from_millis(10)))
    }
}

/// A minimal JSON formatter. Every request logs a line, and the stock formatters take a tenth of a request's time.
struct JsonLines(NonBlocking);

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line(Vec::with_capacity(512));
        write!(line.0, r#"{{"time":"{:.3}","level":"{}""#, jiff::Timestamp::now(), event.metadata().level()).ok();
        event.record(&mut line);
        line.0.extend_from_slice(b"}\n");
        self.0.clone().write_all(&line.0).ok();
    }
}

struct Line(Vec<u8>);

impl Line {
    fn add(&mut self, field: &Field, value: impl Serialize) {
        for part in [",\"", field.name(), "\":"] {
            self.0.extend_from_slice(part.as_bytes());
        }
        serde_json::to_writer(&mut self.0, &value).ok();
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, format_args!("{value:?}"));
    }
}
