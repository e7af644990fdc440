//! The folder that holds a user's, or a profile's, files.

use std::path::{Path, PathBuf};

use crate::{ConfigError, Env, Place, Problem, files::read_text};

#[derive(Clone, Debug)]
pub struct Home(pub(crate) PathBuf);

impl Home {
    /// The profile that stands for the base home itself.
    pub const DEFAULT_PROFILE: &str = "default";

    /// The home of `profile`, else of the one set by `waypost profile use`, else the base home. A profile must exist.
    pub fn locate(env: &Env, profile: Option<&str>) -> Result<Self, ConfigError> {
        let base = Self::base(env)?;
        if base.0.is_file() {
            return Err(Problem::new(Place::file(&base.0), "is not a folder; set WAYPOST_HOME to one").into());
        }
        if let Some(name) = profile {
            return Ok(base.existing_profile(name)?);
        }
        let file = base.active_profile_file();
        let chosen = read_text(&file)?.unwrap_or_default();
        match chosen.trim_start_matches('\u{feff}').trim() {
            "" => Ok(base),
            // Falling back to the base home would use the wrong credentials.
            name => base.existing_profile(name).map_err(|_| {
                let message = "names a profile that is not there; run `waypost -p default profile use default`";
                Problem::new(Place::file(&file), message).into()
            }),
        }
    }

    /// `$WAYPOST_HOME`, else `~/.waypost`, which need not exist. It holds the profiles.
    pub fn base(env: &Env) -> Result<Self, Problem> {
        match (env.get("WAYPOST_HOME"), env.user_home()) {
            (Some(root), _) => Ok(Self(env.path(root))),
            (None, Some(user)) => Ok(Self(user.join(".waypost"))),
            (None, None) => Err(Problem::new(Place::default(), "there is no home directory; set WAYPOST_HOME or HOME")),
        }
    }

    /// The home of the profile `name` under this base home, whether or not it exists.
    pub fn profile(&self, name: &str) -> Result<Self, Problem> {
        let is_name = name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        if !is_name {
            let cure = "use up to 64 letters, digits, `-` and `_`, starting with a letter or digit";
            return Err(Problem::new(Place::default(), format!("{name:?} is not a profile name; {cure}")));
        }
        Ok(if name == Self::DEFAULT_PROFILE { self.clone() } else { Self(self.profiles_folder().join(name)) })
    }

    pub fn existing_profile(&self, name: &str) -> Result<Self, Problem> {
        let home = self.profile(name)?;
        if name != Self::DEFAULT_PROFILE && !home.0.is_dir() {
            let message = format!("there is no profile `{name}`; make it with `waypost profile create {name}`");
            return Err(Problem::new(Place::default(), message));
        }
        Ok(home)
    }

    pub fn profiles_folder(&self) -> PathBuf {
        self.0.join("profiles")
    }

    pub fn active_profile_file(&self) -> PathBuf {
        self.0.join("active_profile")
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn config_file(&self) -> PathBuf {
        self.0.join("config.yaml")
    }

    pub fn auth_file(&self) -> PathBuf {
        self.0.join("auth.json")
    }

    pub fn env_file(&self) -> PathBuf {
        self.0.join(".env")
    }

    pub fn database_file(&self) -> PathBuf {
        self.0.join("waypost.db")
    }

    /// What `waypost models update` fetched.
    pub fn models_file(&self) -> PathBuf {
        self.0.join("models.json")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::tests::env;

    #[test]
    fn finds_the_root() {
        let root = |variables| Home::locate(&env(variables), Some("default")).map(|home| home.0);
        assert_eq!(root(&[("HOME", "/u")]), Ok("/u/.waypost".into()));
        assert_eq!(root(&[("HOME", "/u"), ("WAYPOST_HOME", "~/w")]), Ok("/u/w".into()));
        assert!(root(&[]).unwrap_err().to_string().contains("set WAYPOST_HOME"));
    }

    #[test]
    fn a_profile_is_a_plain_name_whose_folder_exists() {
        let dir = tempfile::tempdir().unwrap();
        let env = env(&[("WAYPOST_HOME", dir.path().to_str().unwrap())]);
        std::fs::create_dir_all(dir.path().join("profiles/work")).unwrap();
        assert_eq!(Home::locate(&env, Some("work")).unwrap().env_file(), dir.path().join("profiles/work/.env"));
        assert!(Home::locate(&env, Some("play")).unwrap_err().to_string().contains("profile create play"));
        assert!(Home::locate(&env, Some("..")).unwrap_err().to_string().contains("not a profile name"));
    }
}
