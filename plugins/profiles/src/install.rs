//! `waypost profile install` and `trust`.
//!
//! Until the user trusts the profile, its config has only the settings that pass `review`. The full config and
//! the scheduled jobs are kept in `held/`, where nothing reads them.

use std::{fs, path::Path};

use waypost_config::{Document, Env, Home};

use crate::bundle::{Bundle, CONFIG, JOBS, VARIABLES};
use crate::{archive, error::Error, git, homes::Draft, paragraph, review::Review};

const HELD: &str = "held";
const MAX_CONFIG_BYTES: usize = 1 << 20;

pub(crate) async fn install(base: &Home, env: &Env, source: &str, name: &str, trusted: bool) -> Result<String, Error> {
    let draft = Draft::begin(base, name)?;
    let mut bundle = fetch(source, draft.path(), env).await?;
    if let Some(path) = bundle.irregular.pop() {
        return Err(Error::NotAFile(path));
    }
    let file = bundle.files.remove(Path::new(CONFIG)).ok_or(Error::NotAProfile)?;
    let text = String::from_utf8(file.bytes).ok().filter(|text| text.len() <= MAX_CONFIG_BYTES);
    let mut config = Document::parse(&text.ok_or(Error::ConfigNotText)?, Path::new(CONFIG))?;
    *config.entry("server").entry("listen") = Document::text(draft.listen.to_string());

    let Review { inert, mut held, hosts, is_blocked } = Review::of(&config);
    if trusted {
        held.clear();
    }
    draft.write(CONFIG, if held.is_empty() { &config } else { &inert }.to_string().as_bytes(), false)?;
    if !held.is_empty() {
        draft.write(Path::new(HELD).join(CONFIG), config.to_string().as_bytes(), false)?;
    }
    for (path, file) in &bundle.files {
        let reason = match path {
            _ if path.starts_with(JOBS) => Some(format!("{JOBS}/ (scheduled jobs)")),
            _ if path == Path::new(VARIABLES) && has_values(&file.bytes) => {
                Some(format!("{VARIABLES} (it has values)"))
            }
            _ => None,
        };
        let waits = !trusted && reason.is_some();
        held.extend(reason.filter(|_| waits));
        draft.write(Path::new(if waits { HELD } else { "" }).join(path), &file.bytes, file.executable)?;
    }

    let mut report = draft.finish(name)?;
    let variables = bundle.files.get(Path::new(VARIABLES));
    if variables.is_some_and(|file| !file.bytes.is_empty() && (trusted || !has_values(&file.bytes))) {
        report += &format!("Copy its {VARIABLES} to .env, and fill that in.\n");
    }
    report += &paragraph("Its config sends prompts and keys, those in your environment included, to:", hosts);
    if !held.is_empty() {
        report += &paragraph("Held back, since they can run programs, read files, let others in or leak data:", held);
        if is_blocked {
            report += "It will not start without them, since its requests would go to another provider or model.\n";
        }
        report += &format!("Read {HELD}/ and plugins/ in the profile. To enable it all: waypost profile trust {name}");
    }
    Ok(report)
}

/// Users copy `.env.example` to `.env`, where a value could set any URL, key or command.
fn has_values(variables: &[u8]) -> bool {
    let text = String::from_utf8_lossy(variables);
    let lines = text.split(['\n', '\r']).filter(|line| !line.trim_start().starts_with('#'));
    lines.filter_map(|line| line.split_once('=')).any(|(_, value)| !value.trim().is_empty())
}

pub(crate) fn trust(home: &Home, name: &str) -> Result<String, Error> {
    let held = home.root().join(HELD);
    let waiting: Vec<_> = [JOBS, VARIABLES, CONFIG].into_iter().filter(|item| held.join(item).exists()).collect();
    if waiting.is_empty() {
        return Err(Error::NothingHeld(name.to_owned()));
    }
    let mut kept = Vec::new();
    for item in waiting {
        let (place, before) = (home.root().join(item), home.root().join(format!("{item}.before-trust")));
        if place.exists() {
            fs::rename(&place, &before).map_err(Error::at(&before))?;
            kept.push(before.display().to_string());
        }
        fs::rename(held.join(item), &place).map_err(Error::at(&place))?;
    }
    fs::remove_dir(held).ok();
    Ok(format!("All of `{name}` is enabled.\n{}", paragraph("What it replaced is kept as:", kept)))
}

async fn fetch(source: &str, scratch: &Path, env: &Env) -> Result<Bundle, Error> {
    let path = Path::new(source);
    let is_bare_repository = path.join("HEAD").is_file() && path.join("objects").is_dir();
    if is_bare_repository || git::is_url(source) {
        git::fetch(source, scratch, env).await
    } else if path.is_dir() {
        Bundle::from_folder(path)
    } else if path.is_file() {
        archive::read(fs::File::open(path).map_err(Error::at(path))?)
    } else if git::lacks_scheme(source) {
        git::fetch(&format!("https://{source}"), scratch, env).await
    } else {
        Err(Error::NoSource)
    }
}

/// `team` for `team.tar.gz`, `team/` and `https://host/org/team.git`.
pub(crate) fn name_of(source: &str) -> String {
    let path = fs::canonicalize(source).map_or_else(|_| source.to_owned(), |path| path.display().to_string());
    let path = path.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let last = path.rsplit(['/', ':', '@']).next().unwrap_or_default();
    last.split('.').find(|stem| !stem.is_empty()).unwrap_or_default().to_owned()
}
