//! Copies what Waypost can use of a Hermes Agent home. It changes nothing there, and replaces nothing here.

use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;
use waypost_config::{ConfigError, Document, bad_usage, write_private};
use waypost_registry::CommandError;

use crate::{context::Context, output};

/// These may hold secrets, so only their owner may read the copies.
const FILES: [&str; 3] = ["config.yaml", ".env", "SOUL.md"];
/// Each of their entries is copied whole or not at all, so that two versions of a plugin are never mixed.
const FOLDERS: [&str; 4] = ["skills", "plugins", "agent-hooks", "scripts"];
/// What to do about the entries that are not copied.
const ADVICE: [(&str, &str); 9] = [
    ("auth.json", "its logins belong to Hermes Agent; use `waypost auth login`, or `waypost auth add` for a key"),
    ("mcp-tokens", "its logins belong to Hermes Agent; use `waypost mcp login`"),
    ("cron", "add each job with `waypost cron add`"),
    ("memories", "Waypost's agents start with no notes; put lasting facts in SOUL.md"),
    ("sessions", "conversations start afresh"),
    ("state.db", "conversations start afresh"),
    ("pairing", "each person pairs again, with `waypost pairing approve`"),
    ("hooks", "gateway hooks do not run; write each as a plugin"),
    ("profiles", "import each: `waypost profile create NAME`, then `waypost -p NAME import hermes FOLDER`"),
];

#[derive(Default)]
struct Report {
    copied: Vec<String>,
    left_out: Vec<String>,
}

pub(super) async fn run(context: &Context, source: Option<PathBuf>) -> Result<(), CommandError> {
    let (env, target) = (&context.sources.process_env, context.sources.home.root());
    let source = source.unwrap_or_else(|| env.path(env.get("HERMES_HOME").unwrap_or("~/.hermes")));
    if !FILES.iter().chain(&FOLDERS).any(|name| source.join(name).exists()) {
        return Err(bad_usage(format!(
            "{} is not a Hermes Agent home; give the folder of its config.yaml",
            source.display()
        )));
    }
    fs::DirBuilder::new().recursive(true).mode(0o700).create(target)?;
    let (source, target) = (source.canonicalize()?, target.canonicalize()?);
    if source == target || FOLDERS.iter().any(|name| target.starts_with(source.join(name))) {
        return Err(bad_usage("Waypost's home is part of what would be copied; set WAYPOST_HOME to another folder"));
    }

    let mut report = Report::default();
    for name in names_in(&source)? {
        if name == "config.yaml"
            && let Some(stub) = stub_config(&target.join(&name))
        {
            write_private(&target.join(&name), with_stub(&source.join(&name), &stub)?.as_bytes())?;
            report.copied.push(name);
        } else if FILES.contains(&&*name) {
            report.copy(&name, &source, &target, |from, to| write_private(to, &fs::read(from)?));
        } else if FOLDERS.contains(&&*name) && source.join(&name).is_dir() {
            for entry in names_in(&source.join(&name))? {
                report.copy(&format!("{name}/{entry}"), &source, &target, copy_tree);
            }
        } else if let Some((_, advice)) = ADVICE.iter().find(|(known, _)| *known == name) {
            report.left_out.push(format!("{name}: {advice}"));
        } else {
            report.left_out.push(format!("{name}: Waypost has no use for it"));
        }
    }
    print(&format!("Copied to {}:", target.display()), &report.copied)?;
    print("Left out:", &report.left_out)?;

    let compiled = async { context.compile(&context.sources.load()?).await }.await;
    let runtime =
        compiled.inspect_err(|_: &ConfigError| output::note("The files are copied, but the config needs a change:"))?;
    print("Settings that have no effect here:", &runtime.unused)?;
    print("Warnings:", &runtime.warnings)?;
    output::line("Waypost does not ask before a dangerous command, as Hermes Agent does, unless a hook tells it to.")?;
    Ok(output::line("If both have the same chat bot, stop Hermes Agent's gateway before you run `waypost serve`.")?)
}

/// The config of a new profile, which sets only its port.
fn stub_config(file: &Path) -> Option<Document> {
    let config = Document::read(file).ok()?;
    let has_one_key = |map: &Document| matches!(map, Document::Map(map) if map.len() == 1);
    config.get("server").filter(|server| has_one_key(server) && server.get("listen").is_some())?;
    Some(config).filter(has_one_key)
}

/// The text is kept, with its comments, if the stub can simply follow it.
fn with_stub(file: &Path, stub: &Document) -> Result<String, CommandError> {
    let (mut config, text) = (Document::read(file).map_err(ConfigError::from)?, fs::read_to_string(file)?);
    let listen = stub.get("server").and_then(|server| server.get("listen")).cloned();
    *config.entry("server").entry("listen") = listen.unwrap_or(Document::Null);
    let joined = format!("{text}\n{stub}");
    Ok(if Document::parse(&joined, file).is_ok_and(|read| read == config) { joined } else { config.to_string() })
}

impl Report {
    fn copy(&mut self, name: &str, source: &Path, target: &Path, copy: fn(&Path, &Path) -> io::Result<()>) {
        let (from, to) = (source.join(name), target.join(name));
        if to.symlink_metadata().is_ok() {
            return self
                .left_out
                .push(format!("{name}: this home already has it; remove that, or import into a new profile"));
        }
        match copy(&from, &to) {
            Ok(()) => self.copied.push(name.to_owned()),
            Err(error) => {
                // A part would pass for the whole at the next import.
                fs::remove_dir_all(&to).or_else(|_| fs::remove_file(&to)).ok();
                self.left_out.push(format!("{name}: it can't be copied: {error}"));
            }
        }
    }
}

/// If `from` is a link, what it leads to is copied. Links inside it stay links, to the same files.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let from = from.canonicalize()?;
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    for entry in WalkDir::new(&from).into_iter().filter_entry(|entry| entry.file_name() != "__pycache__") {
        let entry = entry?;
        let copy: PathBuf = to.components().chain(entry.path().components().skip(from.components().count())).collect();
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir(copy)?,
            kind if kind.is_symlink() => {
                let outside = entry.path().canonicalize().ok().filter(|real| !real.starts_with(&from));
                symlink(outside.map_or_else(|| fs::read_link(entry.path()), Ok)?, copy)?;
            }
            kind if kind.is_file() => drop(fs::copy(entry.path(), copy)?),
            _ => {}
        }
    }
    Ok(())
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

fn print(heading: &str, items: &[impl ToString]) -> io::Result<()> {
    let lines: String =
        items.iter().map(|item| format!("  {}\n", item.to_string().replace(char::is_control, "?"))).collect();
    if items.is_empty() { Ok(()) } else { output::line(format_args!("{heading}\n{lines}")) }
}
