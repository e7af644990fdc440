//! Making, listing, choosing and deleting profiles.

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::{os::unix::fs::PermissionsExt, path::Path};

use serde_json::{Value, json};
use tempfile::TempDir;
use waypost_config::{Document, Home, ServerSettings, write_private};

use crate::error::Error;

/// A new profile, built in a temporary folder and then renamed, so that it appears atomically.
pub(crate) struct Draft {
    folder: TempDir,
    home: Home,
    pub(crate) listen: SocketAddr,
}

impl Draft {
    pub(crate) fn begin(base: &Home, name: &str) -> Result<Self, Error> {
        let (home, parent) = (base.profile(name)?, base.profiles_folder());
        if name == Home::DEFAULT_PROFILE || home.root().symlink_metadata().is_ok() {
            return Err(Error::Exists(name.to_owned()));
        }
        fs::create_dir_all(&parent).map_err(Error::at(&parent))?;
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(&parent);
        Ok(Self { folder: folder.map_err(Error::at(&parent))?, home, listen: free_address(base)? })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, bytes: &[u8], executable: bool) -> Result<(), Error> {
        let path = self.path().join(path);
        let mode = Permissions::from_mode(if executable { 0o700 } else { 0o600 });
        let written = fs::create_dir_all(path.parent().unwrap_or(self.path())).and_then(|()| fs::write(&path, bytes));
        written.and_then(|()| fs::set_permissions(&path, mode)).map_err(Error::at(&path))
    }

    pub(crate) fn finish(mut self, name: &str) -> Result<String, Error> {
        let (root, listen) = (self.home.root(), self.listen);
        fs::rename(self.path(), root).map_err(Error::at(root))?;
        self.folder.disable_cleanup(true);
        let root = root.display();
        Ok(format!("Made the profile `{name}` in {root}.\n`waypost -p {name} serve` listens on {listen}.\n"))
    }
}

pub(crate) fn create(base: &Home, name: &str) -> Result<String, Error> {
    let draft = Draft::begin(base, name)?;
    draft.write("config.yaml", format!("server:\n  listen: \"{}\"\n", draft.listen).as_bytes(), false)?;
    draft.finish(name)
}

pub(crate) fn list(base: &Home, active: &Home, as_json: bool) -> Result<String, Error> {
    let profiles = all(base);
    let is_active = |home: &Home| home.root() == active.root();
    if as_json {
        let entry = |(name, home): &(String, Home)| {
            let path = home.root().to_string_lossy();
            json!({"name": name, "active": is_active(home), "listen": listen(home), "path": path})
        };
        return Ok(format!("{:#}", profiles.iter().map(entry).collect::<Value>()));
    }
    let width = profiles.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    let line = |(name, home): &(String, Home)| {
        let mark = if is_active(home) { '*' } else { ' ' };
        format!("{mark} {name:width$}  {}  {}\n", listen(home), home.root().display())
    };
    Ok(profiles.iter().map(line).collect())
}

pub(crate) fn choose(base: &Home, name: &str) -> Result<String, Error> {
    base.existing_profile(name)?;
    let file = base.active_profile_file();
    write_private(&file, format!("{name}\n").as_bytes()).map_err(Error::at(&file))?;
    Ok(format!("Commands now use the profile `{name}`, unless -p names another."))
}

pub(crate) fn delete(base: &Home, name: &str, confirmed: bool) -> Result<String, Error> {
    let home = base.existing_profile(name)?;
    if name == Home::DEFAULT_PROFILE {
        return Err(Error::DeleteDefault);
    }
    if !confirmed {
        return Err(Error::Unconfirmed(home.root().into()));
    }
    let chosen = fs::read_to_string(base.active_profile_file()).unwrap_or_default();
    let was_chosen = chosen.trim_start_matches('\u{feff}').trim() == name;
    let instead = if was_chosen { choose(base, Home::DEFAULT_PROFILE)? } else { String::new() };
    fs::remove_dir_all(home.root()).map_err(Error::at(home.root()))?;
    Ok(format!("Deleted the profile `{name}`.\n{instead}"))
}

fn all(base: &Home) -> Vec<(String, Home)> {
    let folders = fs::read_dir(base.profiles_folder()).into_iter().flatten().flatten();
    let mut names: Vec<_> = folders.filter_map(|folder| folder.file_name().into_string().ok()).collect();
    names.retain(|name| name != Home::DEFAULT_PROFILE);
    names.sort();
    names.insert(0, Home::DEFAULT_PROFILE.to_owned());
    names.into_iter().filter_map(|name| base.existing_profile(&name).ok().map(|home| (name, home))).collect()
}

/// A profile's `server.listen` as written in its config file, or the default.
fn listen(home: &Home) -> String {
    let config = Document::read(&home.config_file()).ok();
    let written = config.as_ref().and_then(|config| config.get("server")?.get("listen")?.as_text());
    written.map_or_else(|| ServerSettings::default().listen.to_string(), str::to_owned)
}

fn free_address(base: &Home) -> Result<SocketAddr, Error> {
    let port = |(_, home): &(String, Home)| listen(home).rsplit(':').next()?.parse::<u16>().ok();
    let taken: Vec<_> = all(base).iter().filter_map(port).collect();
    let mut untaken = (4101..=5100).filter(|port| !taken.contains(port)).map(|port| (Ipv4Addr::LOCALHOST, port).into());
    untaken.find(|address: &SocketAddr| TcpListener::bind(address).is_ok()).ok_or(Error::NoPort)
}
