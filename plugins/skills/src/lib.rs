//! Registers each `SKILL.md` under the home's `skills/`, and under `skills.external_dirs`.

use std::io::{self, Read};
use std::{fs::File, path::Path};

use serde::Deserialize;
use walkdir::{DirEntry, WalkDir};
use waypost_config::{Config, ConfigError, Document, Place, Problem};
use waypost_registry::{Plugin, Registries, Skill};

const FILE: &str = "SKILL.md";
const MAX_DEPTH: usize = 6;
const MAX_FOLDERS: usize = 20_000;
const MAX_BYTES: u64 = 1 << 20;
const NOT_SKILLS: [&str; 4] = ["__pycache__", "node_modules", "site-packages", "venv"];

pub struct Skills;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    external_dirs: Option<Vec<String>>,
    disabled: Option<Vec<String>>,
}

impl Plugin for Skills {
    fn name(&self) -> &'static str {
        "skills"
    }

    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let Settings { external_dirs, disabled } = config.section("skills")?;
        let others = external_dirs.into_iter().flatten().map(|folder| config.env.path(&folder));
        for root in ["skills".into()].into_iter().chain(others).map(|folder| config.home.root().join(folder)) {
            let walk = WalkDir::new(&root).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name();
            let mut folders = walk.into_iter().filter_entry(may_hold_skills);
            for _ in 0..MAX_FOLDERS {
                let Some(found) = folders.next() else { break };
                let Some(path) = found.ok().map(|it| it.path().join(FILE)).filter(|path| path.is_file()) else {
                    continue;
                };
                // A skill's own folders may hold examples of other skills.
                folders.skip_current_dir();
                let message = match read(&path) {
                    Ok((name, _)) if disabled.iter().flatten().any(|it| *it == name) => continue,
                    Ok((name, _)) if registries.skills.get(&name).is_some() => {
                        format!("another skill is called `{name}`")
                    }
                    Ok((name, description)) => {
                        registries.skills.add(name, Skill { description, path });
                        continue;
                    }
                    Err(error) => error.to_string(),
                };
                let place = Place(path.display().to_string());
                registries.warnings.push(Problem { place, message: format!("is left out: {message}") });
            }
        }
        Ok(())
    }
}

fn may_hold_skills(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.file_type().is_dir() && (entry.depth() == 0 || !(name.starts_with('.') || NOT_SKILLS.contains(&&*name)))
}

/// A skill's name and description, from the YAML at the top of its file. The name defaults to its folder's.
fn read(path: &Path) -> io::Result<(String, String)> {
    let mut text = String::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_string(&mut text)? as u64 > MAX_BYTES {
        return Err(io::Error::other("it is over 1 MiB"));
    }
    let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines().map(str::trim_end);
    let head: Vec<_> = match lines.next() {
        Some("---") => lines.take_while(|line| *line != "---").collect(),
        _ => Vec::new(),
    };
    let parsed = Document::parse(&head.join("\n"), path).ok();
    let field = |key: &str| match &parsed {
        Some(fields) => fields.get(key)?.as_text(),
        // Many skills have a colon in an unquoted description, which is not valid YAML.
        None => head.iter().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')),
    };
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let name = field("name").filter(|name| !name.trim().is_empty()).unwrap_or(&folder);
    let words: Vec<_> = name
        .split(|c: char| c.is_whitespace() || c.is_control() || "/:\"".contains(c))
        .filter(|it| !it.is_empty())
        .collect();
    Ok((words.join("-"), field("description").unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")))
}
