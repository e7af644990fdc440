//! Parses the input as `config.yaml` or `.env`, and checks that a written or edited config reads back correctly.
#![no_main]

use std::{fs, path::Path, sync::LazyLock};

use libfuzzer_sys::fuzz_target;
use tempfile::TempDir;
use waypost_config::{Config, Document, Env, Home, Sources, set_main_model, set_plugin_enabled};

static HOME: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

fuzz_target!(|text: &str| {
    let Some((mode, text)) = text.split_at_checked(1) else { return };
    let env: Env = [("WAYPOST_HOME", HOME.path().to_str().unwrap()), ("KEY", "a-value-of-some-length")]
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    let home = Home::locate(&env, None).unwrap();
    match mode {
        "e" => {
            fs::write(home.env_file(), text).unwrap();
            _ = Sources { home, file: None, process_env: env, flags: Vec::new() }.load();
        }
        "w" => edit(&home.config_file().with_file_name("edited.yaml"), text),
        _ => {
            _ = Config::from_yaml(text, env);
            let Ok(document) = Document::parse(text, Path::new("read")) else { return };
            let written = document.to_string();
            let again =
                Document::parse(&written, Path::new("written")).unwrap_or_else(|why| panic!("{why}: {written}"));
            assert_eq!(again.to_string(), written);
        }
    }
});

fn edit(file: &Path, text: &str) {
    fs::write(file, text).unwrap();
    if set_main_model(file, Some("other"), "chosen").is_ok() {
        let document = Document::read(file).unwrap();
        assert!(document.get("model").is_some() && document.to_string().contains("chosen"));
    } else {
        assert_eq!(fs::read_to_string(file).unwrap(), text);
    }
    if set_plugin_enabled(file, "added", true).is_ok() {
        assert!(Document::read(file).unwrap().get("plugins").unwrap().to_string().contains("added"));
    }
}
