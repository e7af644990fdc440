//! Loads files, variables and flags into validated settings.

use std::path::{Path, PathBuf};
use std::{fmt, sync::Arc};

use serde::de::DeserializeOwned;

use crate::tree::{Kind, Node};
use crate::usage::{Unused, Usage};
use crate::{AuthFile, ConfigError, Env, Home, Place, Problem, Settings, files::read_text, layers, schema, yaml};
use crate::{reader::Reader, truncation::FileTexts, watch::WatchedFiles};

/// The inputs of a load, kept so that a reload uses the same ones.
#[derive(Clone, Debug)]
pub struct Sources {
    pub home: Home,
    /// `--config`, which must exist. Without it the home's file is read, if there is one.
    pub file: Option<PathBuf>,
    pub process_env: Env,
    /// Dotted paths and their values, such as `("server.listen", "0.0.0.0:80")`.
    pub flags: Vec<(String, String)>,
}

impl Sources {
    pub fn config_file(&self) -> PathBuf {
        self.file.clone().unwrap_or_else(|| self.home.config_file())
    }

    /// The process's variables, merged over the home's `.env`.
    pub fn env(&self) -> Result<Env, ConfigError> {
        Ok(self.process_env.over(&self.saved_env()?.0))
    }

    /// The home's `.env`, and its text.
    fn saved_env(&self) -> Result<(Env, String), ConfigError> {
        let file = self.home.env_file();
        let text = read_text(&file)?.unwrap_or_default();
        Ok((Env::parse(&text, &file)?, text))
    }

    pub fn load(&self) -> Result<Config, ConfigError> {
        Ok(Config { auth: AuthFile::read(&self.home)?, ..self.load_sections(|_| true)? })
    }

    /// Loads only some top-level keys and no credentials, so that an error in the rest does not block the caller.
    pub fn load_sections(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Config, ConfigError> {
        let (env_file, (saved, env_text)) = (self.home.env_file(), self.saved_env()?);

        let path = self.config_file();
        let text = read_text(&path)?;
        if text.is_none() && self.file.is_some() {
            return Err(Problem::new(Place::file(&path), "there is no such file; check `--config`").into());
        }
        let file = text.is_some().then_some(path);
        let env = self.process_env.over(&saved);
        let texts = FileTexts { config: text.unwrap_or_default(), env: env_text };
        let mut tree = layers::merge(yaml::parse(&texts.config, name_of(file.as_deref()))?, &env, &self.flags)?;
        if let Kind::Map(sections) = &mut tree.kind {
            sections.retain(|key, _| is_wanted(key));
        }
        let mut config = Config { texts, ..Config::build(tree, file, env, self.home.clone())? };
        let near_miss = self.home.config_file().with_extension("yml");
        if config.file.is_none() && near_miss.exists() {
            config.warnings.push(Problem::new(Place::file(&near_miss), "is not read; rename it to config.yaml"));
        }
        config.warnings.extend(saved.iter().filter(|(_, value)| value.contains("${")).map(|(name, _)| {
            Problem::new(Place::file(&env_file), format!("{name} is taken as written: `${{` does not expand here"))
        }));
        Ok(config)
    }
}

#[derive(Clone)]
pub struct Config {
    pub settings: Settings,
    /// The process's variables, merged over the home's `.env`.
    pub env: Env,
    pub home: Home,
    /// The file that was read, if any.
    pub file: Option<PathBuf>,
    pub warnings: Vec<Problem>,
    pub auth: AuthFile,
    pub(crate) watched: WatchedFiles,
    pub(crate) texts: FileTexts,
    pub(crate) tree: Arc<Node>,
    usage: Arc<Usage>,
}

impl Config {
    /// Reads nothing from disk.
    pub fn from_yaml(text: &str, env: Env) -> Result<Self, ConfigError> {
        let home = Home::locate(&env, None).unwrap_or_else(|_| Home(".waypost".into()));
        Self::build(layers::merge(yaml::parse(text, name_of(None))?, &env, &[])?, None, env, home)
    }

    /// A plugin's own top-level section, or its default if there is none.
    pub fn section<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T, ConfigError> {
        self.setting(&[key])
    }

    /// Like [`section`](Self::section), for a nested value.
    pub fn setting<T: DeserializeOwned + Default>(&self, path: &[&str]) -> Result<T, ConfigError> {
        let reader = self.reader();
        let mut section = reader.root(&self.tree);
        for key in path {
            section = section.child(key);
            section.mark_read(&[]);
        }
        Ok(if section.is_set() { section.deserialize()? } else { T::default() })
    }

    /// A setting as it is written, without marking it as read. `None` unless it is a scalar.
    pub fn peek(&self, path: &[&str]) -> Option<&str> {
        match &path.iter().try_fold(&*self.tree, |node, key| node.get(key))?.kind {
            Kind::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Whether a top-level section is written as a list.
    pub fn is_list(&self, key: &str) -> bool {
        matches!(self.tree.get(key), Some(Node { kind: Kind::List(_), .. }))
    }

    /// The settings that have no effect. Call this only after every plugin has read its sections.
    pub fn unused(&self) -> Unused {
        self.reader().root(&self.tree).unused()
    }

    fn reader(&self) -> Reader<'_> {
        Reader::new(&self.env, name_of(self.file.as_deref()), &self.usage)
    }

    /// The warnings, without the "unknown key" ones for `sections`, which plugins read.
    pub fn warnings_except_sections<'a>(&'a self, sections: &'a [&str]) -> impl Iterator<Item = &'a Problem> {
        let is_about = |warning: &Problem, section| warning.message.starts_with(&format!("unknown key `{section}`"));
        self.warnings.iter().filter(move |warning| !sections.iter().any(|section| is_about(warning, section)))
    }

    /// Reads a small file that the settings refer to, if it exists, and watches it: a change makes a server reload.
    pub fn read_and_watch(&self, path: &Path) -> Result<Option<String>, Problem> {
        self.watched.add(path);
        if path.exists() && !path.is_file() {
            return Err(Problem::new(Place::file(path), "is not a regular file"));
        }
        Ok(read_text(path)?.map(|text| text.trim_start_matches('\u{feff}').to_owned()))
    }

    fn build(tree: Node, file: Option<PathBuf>, env: Env, home: Home) -> Result<Self, ConfigError> {
        let (tree, usage) = (Arc::new(tree), Arc::default());
        let reader = Reader::new(&env, name_of(file.as_deref()), &usage);
        let settings = schema::settings(&reader.root(&tree));
        let warnings = reader.finish()?;
        let (auth, watched, texts) = Default::default();
        Ok(Self { settings, env, home, file, warnings, auth, watched, texts, tree, usage })
    }
}

/// The file name that messages use, even when the text did not come from a file.
fn name_of(file: Option<&Path>) -> &Path {
    file.unwrap_or(Path::new("config.yaml"))
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("file", &self.file).field("settings", &self.settings).finish_non_exhaustive()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::fs;

    use secrecy::ExposeSecret;
    use serde::Deserialize;

    use super::*;

    pub(crate) fn env(variables: &[(&str, &str)]) -> Env {
        variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    pub(crate) fn sources(home: &Path) -> Sources {
        Sources { home: Home(home.into()), file: None, process_env: Env::default(), flags: Vec::new() }
    }

    #[test]
    fn each_layer_beats_the_one_below() {
        let dir = tempfile::tempdir().unwrap();
        let mut sources = sources(dir.path());
        let port = |sources: &Sources| sources.load().unwrap().settings.server.listen.port();
        assert_eq!((port(&sources), sources.load().unwrap().file), (4100, None));
        fs::write(sources.config_file(), "server: {listen: 1}").unwrap();
        assert_eq!(port(&sources), 1);
        fs::write(sources.home.env_file(), "WAYPOST__SERVER__LISTEN=2").unwrap();
        sources.process_env = env(&[("WAYPOST__SERVER__LISTEN", "")]);
        assert_eq!(port(&sources), 2);
        sources.process_env = env(&[("WAYPOST__SERVER__LISTEN", "3")]);
        assert_eq!(port(&sources), 3);
        sources.flags = vec![("server.listen".into(), "4".into())];
        assert_eq!(port(&sources), 4);
        sources.flags = vec![("server.listen".into(), "nowhere".into())];
        assert!(sources.load().unwrap_err().to_string().starts_with("--listen: server.listen: expected an address"));
    }

    #[test]
    fn a_named_file_must_exist_and_anchors_relative_paths() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("other.yaml");
        let sources = Sources { file: Some(file.clone()), process_env: env(&[("HOME", "/u")]), ..sources(dir.path()) };
        assert!(sources.load().unwrap_err().to_string().contains("no such file"));

        fs::write(file, "providers: {a: {ssl_ca_cert: ca.pem}, b: {ssl_ca_cert: ~/ca.pem}}").unwrap();
        let providers = sources.load().unwrap().settings.providers;
        assert_eq!(providers["a"].ssl_ca_cert, Some(dir.path().join("ca.pem")));
        assert_eq!(providers["b"].ssl_ca_cert, Some("/u/ca.pem".into()));
    }

    #[test]
    fn a_reference_in_the_dotenv_is_pointed_out() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(".env"), "A=${B}").unwrap();
        let config = sources(dir.path()).load().unwrap();
        assert_eq!(config.env.get("A"), Some("${B}"));
        assert!(config.warnings[0].message.starts_with("A is taken as written"));
    }

    #[test]
    fn variables_combine_with_the_file_and_keep_their_text() {
        let variables = env(&[
            ("WAYPOST__MODEL__PROVIDER", "My Lab"),
            ("WAYPOST__PROVIDERS__MY_LAB__API_KEY", "007"),
            ("WAYPOST__PROVIDERS__MY_LAB__MODEL", "1.50"),
            ("WAYPOST__SERVER__ALLOWED_HOSTS", "a.test, b.test"),
        ]);
        let text = "model: 3.10\nproviders: {My-Lab: {default_model: old, models: [gpt-4.1]}}";
        let Settings { model, providers, server, .. } = Config::from_yaml(text, variables).unwrap().settings;
        assert_eq!((model.provider.as_deref(), model.model.as_deref()), (Some("my-lab"), Some("3.10")));
        let lab = &providers["my-lab"];
        assert_eq!((lab.endpoint.api_keys[0].expose_secret(), lab.default_model.as_deref()), ("007", Some("1.50")));
        assert!(lab.models.contains_key("gpt-4.1"));
        assert_eq!(server.allowed_hosts, ["a.test", "b.test"]);
    }

    #[test]
    fn a_bad_variable_is_named() {
        for (name, value, cause) in [
            ("WAYPOST__ROUTING__RETRYS", "1", "did you mean `retries`?"),
            ("WAYPOST__SERVER__ADMIN_KEY", "", "is empty"),
            ("WAYPOST__FALLBACK_PROVIDERS__0__MODEL", "b", "cannot reach into a list"),
        ] {
            let error = Config::from_yaml("fallback_providers: [a]", env(&[(name, value)])).unwrap_err().to_string();
            assert!(error.starts_with(name) && error.contains(cause), "{error}");
        }
    }

    #[derive(Debug, Default, Deserialize, PartialEq)]
    #[serde(default, deny_unknown_fields)]
    struct Plugin {
        project: String,
        region: Option<String>,
        port: u16,
        trace: bool,
        zones: Vec<String>,
        mode: Option<Mode>,
    }

    #[derive(Debug, Deserialize, PartialEq)]
    enum Mode {
        Fast,
    }

    #[test]
    fn a_plugin_reads_its_section_by_its_own_types() {
        let text = "vertex: {project: 0123, region: '', port: '${PORT}', trace: yes, mode: Fast}";
        let config = Config::from_yaml(text, env(&[("PORT", "80"), ("WAYPOST__VERTEX__ZONES", "a,b")])).unwrap();
        let zones = vec!["a".into(), "b".into()];
        let plugin =
            Plugin { project: "0123".into(), region: None, port: 80, trace: true, zones, mode: Some(Mode::Fast) };
        assert_eq!(config.section("vertex"), Ok(plugin));
        assert_eq!(config.section("bedrock"), Ok(Plugin::default()));
    }

    #[test]
    fn a_plugins_errors_have_a_line_and_no_value() {
        for (line, message) in [
            ("port: sk-secret", "vertex.port: expected u16"),
            ("mode: sk-secret", "vertex.mode: expected one of Fast"),
            ("regoin: sk-secret", "vertex: unknown key `regoin`; did you mean `region`?"),
        ] {
            let config = Config::from_yaml(&format!("vertex:\n  project: p\n  {line}"), Env::default()).unwrap();
            let error = config.section::<Plugin>("vertex").unwrap_err();
            assert_eq!(error.to_string(), format!("config.yaml:3: {message}"));
        }
    }
}
