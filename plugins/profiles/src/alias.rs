//! `waypost profile alias`: writes a wrapper script that runs Waypost with one profile.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use waypost_config::{Env, Home};

use crate::error::Error;

pub(crate) fn write(base: &Home, env: &Env, name: &str, folder: Option<PathBuf>) -> Result<String, Error> {
    base.existing_profile(name)?;
    let folder = folder.or_else(|| usual_folder(env)).ok_or(Error::NoBinFolder)?;
    let file = file(&folder, name);
    let write = || {
        let script = script(base, name)?;
        fs::create_dir_all(&folder)?;
        OpenOptions::new().write(true).create_new(true).mode(0o755).open(&file)?.write_all(script.as_bytes())
    };
    write().map_err(Error::at(&file))?;
    Ok(format!("{} now stands for `waypost -p {name}`.", file.display()))
}

/// Removes a profile's script, but only if it is in the default folder and unmodified.
pub(crate) fn remove(base: &Home, env: &Env, name: &str) {
    if let (Some(file), Ok(script)) = (usual_folder(env).map(|folder| file(&folder, name)), script(base, name))
        && fs::read(&file).is_ok_and(|found| found == script.as_bytes())
    {
        fs::remove_file(file).ok();
    }
}

fn usual_folder(env: &Env) -> Option<PathBuf> {
    Some(env.user_home()?.join(".local/bin"))
}

fn file(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("waypost-{name}"))
}

fn script(base: &Home, name: &str) -> io::Result<String> {
    let quoted = |path: PathBuf| format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"));
    let (home, binary) = (quoted(std::path::absolute(base.root())?), quoted(std::env::current_exe()?));
    Ok(format!("#!/bin/sh\nexport WAYPOST_HOME={home}\nexec {binary} -p {name} \"$@\"\n"))
}
