use std::{fs, path::Path};

use serde_json::Value;
use tempfile::NamedTempFile;
use waypost_config::{Document, Env, Home, Sources};

use crate::bundle::{Bundle, CONFIG, JOBS, VARIABLES};
use crate::redact::{looks_secret, redact};
use crate::{archive, error::Error, paragraph};

/// Shorter secrets are not searched for, since they would match files by chance.
const SHORTEST_SECRET: usize = 8;

pub(crate) fn export(home: &Home, name: &str, output: &Path) -> Result<String, Error> {
    let (config, findings) = redact(&Document::read(&home.config_file())?);
    let secrets = known_secrets(home, findings.replaced)?;

    let mut bundle = Bundle::from_folder(home.root())?;
    // Job files are not exported, because they hold prompts, their output and webhook URLs.
    bundle.files.retain(|path, _| !path.starts_with(JOBS) && path != Path::new(CONFIG) && path != Path::new(VARIABLES));
    bundle.irregular.retain(|path| path != Path::new(CONFIG));
    let tainted = bundle.files.extract_if(.., |_, file| {
        let text = String::from_utf8_lossy(&file.bytes);
        secrets.iter().any(|secret| text.contains(secret))
    });
    let tainted: Vec<_> = tainted.map(|(path, _)| path).collect();
    let variables: String = findings.variables.iter().map(|name| format!("{name}=\n")).collect();
    bundle.files.extend([(CONFIG.into(), config.to_string().into()), (VARIABLES.into(), variables.into())]);

    let write = || {
        let mut file = NamedTempFile::new_in(std::path::absolute(output)?.with_file_name(""))?;
        archive::write(&bundle, name, &mut file)?;
        Ok(file.persist_noclobber(output).map(drop)?)
    };
    write().map_err(Error::at(output))?;
    Ok([
        format!("Wrote {} files to {}.\n", bundle.files.len(), output.display()),
        paragraph("Whoever installs it sets these variables:", &findings.variables),
        paragraph("Settings left out, as Waypost cannot tell whether they hold a secret:", &findings.unknown),
        paragraph("Files left out, as they hold one of this profile's secrets:", tainted.iter().map(|it| it.display())),
        paragraph("Links left out:", bundle.irregular.iter().map(|path| path.display())),
    ]
    .concat())
}

/// Collects the secrets in the config, `.env` and `auth.json`, so that other files can be searched for them.
fn known_secrets(home: &Home, replaced: Vec<String>) -> Result<Vec<String>, Error> {
    let saved = Sources { home: home.clone(), file: None, process_env: Env::default(), flags: Vec::new() }.env()?;
    let mut named: Vec<_> = saved.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    if let Ok(Ok(logins)) = fs::read(home.auth_file()).map(|bytes| serde_json::from_slice(&bytes)) {
        collect_texts("", &logins, &mut named);
    }
    let holds_login = |value: &str| url::Url::parse(value).is_ok_and(|url| url.password().is_some());
    let secrets = named.into_iter().filter(|(name, value)| looks_secret(name) || holds_login(value));
    let bare =
        secrets.map(|(_, value)| value).chain(replaced).map(|value| value.trim_start_matches("Bearer ").to_owned());
    Ok(bare.filter(|secret| secret.len() >= SHORTEST_SECRET).collect())
}

fn collect_texts(name: &str, value: &Value, found: &mut Vec<(String, String)>) {
    match value {
        Value::String(text) => found.push((name.to_owned(), text.clone())),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(name, item, found)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| collect_texts(name, field, found)),
        _ => {}
    }
}
