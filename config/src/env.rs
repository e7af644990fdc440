//! A snapshot of environment variables, from the process and the home's `.env`. The real environment is never changed.

use std::path::{Path, PathBuf};
use std::{collections::BTreeMap, fmt, sync::Arc};

use secrecy::SecretString;

use crate::{Place, Problem};

/// Placeholders that templates put where a key belongs. `dummy` is not one, since local servers really use it as a key.
const PLACEHOLDERS: &[&str] = &["changeme", "your_api_key", "your_api_key_here", "placeholder", "none", "***"];

/// Stands in for a value of an untrusted profile. Reading it is an error, so no default can silently take its place.
pub const HELD_BACK: &str = "${held back}";

#[derive(Clone, Default)]
pub struct Env(Arc<BTreeMap<String, String>>);

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum ExpandError {
    #[error("needs the variable {0}, which is not set; export it, or add it to the home's .env")]
    Unset(String),
    #[error("has a `${{` that is neither ${{VAR}} nor ${{VAR:-default}}; write `$${{` for the text itself")]
    Malformed,
    #[error("looks like a variable without its braces; write ${{VAR}}, not $VAR")]
    NoBraces,
    #[error("is held back; review the profile's held/config.yaml, then run `waypost profile trust NAME`")]
    HeldBack,
}

impl Env {
    /// Leaves out variables that are not UTF-8.
    pub fn from_process() -> Self {
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
    }

    /// The trimmed value, unless it is blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// Like [`get`](Self::get), but a placeholder such as `changeme` also counts as unset.
    pub fn secret(&self, name: &str) -> Option<SecretString> {
        self.get(name).and_then(real_secret)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.trim()))
    }

    /// Merges two sets of variables. `lower` supplies those that are unset or blank here.
    pub(crate) fn over(&self, lower: &Self) -> Self {
        let winners = self.iter().filter(|(name, value)| !value.is_empty() || lower.get(name).is_none());
        lower.iter().chain(winners).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Reads a `.env` file. Values are taken as written, `$` included.
    pub(crate) fn parse(text: &str, file: &Path) -> Result<Self, Problem> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        // dotenvy would expand `pa$word` to `pa`, with no way to turn that off, so NUL stands in for an unescaped `$`.
        let text = text.trim_start_matches('\u{feff}').replace('$', "\0").replace("\\\0", "\\$");
        let variables = dotenvy::from_read_iter(text.as_bytes())
            .map(|variable| variable.map(|(name, value)| (name, value.replace('\0', "$"))));
        variables.collect::<Result<_, _>>().map_err(|error| {
            let before = match &error {
                dotenvy::Error::LineParse(part, _) => text.split_once(part.as_str()).map(|(before, _)| before),
                _ => None,
            };
            let place = before.map_or(Place::file(file), |before| Place::line(file, before.split('\n').count()));
            Problem::new(place, "expected NAME=value; put a value with spaces, quotes or backslashes in single quotes")
        })
    }

    /// Replaces `${VAR}` and `${VAR:-default}`. What a variable holds is not expanded again.
    pub(crate) fn expand(&self, mut text: &str) -> Result<String, ExpandError> {
        if text == HELD_BACK {
            return Err(ExpandError::HeldBack);
        }
        // Refuse a bare `$NAME`: taken literally, it would be a key that anyone can guess.
        let bare = text.trim().trim_start_matches("Bearer ").strip_prefix('$');
        if bare.is_some_and(|name| is_variable_name(name) && !name.contains(char::is_lowercase)) {
            return Err(ExpandError::NoBraces);
        }
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                text = after;
                continue;
            }
            let (reference, rest) = after.split_once('}').ok_or(ExpandError::Malformed)?;
            let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, or)| (name, Some(or)));
            if !is_variable_name(name) || reference.contains("${") {
                return Err(ExpandError::Malformed);
            }
            expanded.push_str(self.get(name).or(default).ok_or_else(|| ExpandError::Unset(name.to_owned()))?);
            text = rest;
        }
        Ok(expanded + text)
    }

    pub fn user_home(&self) -> Option<&Path> {
        self.get("HOME").or_else(|| self.get("USERPROFILE")).map(Path::new)
    }

    /// A path with its leading `~` resolved.
    pub fn path(&self, path: &str) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), self.user_home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.into(),
        }
    }
}

impl FromIterator<(String, String)> for Env {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(Arc::new(variables.into_iter().collect()))
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

pub(crate) fn real_secret(text: &str) -> Option<SecretString> {
    let folded = text.to_lowercase().replace('-', "_");
    (!PLACEHOLDERS.contains(&folded.as_str())).then(|| text.into())
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Env, Problem> {
        Env::parse(text, Path::new(".env"))
    }

    #[test]
    fn reads_dotenv_files_as_people_save_them() {
        let env = parse("\u{feff}A=1\r\n\r\n# it's a note\r\nexport B = \"two words\" # why\r\nC=''\r\n").unwrap();
        assert_eq!([env.get("A"), env.get("B"), env.get("C")], [Some("1"), Some("two words"), None]);
        assert_eq!(parse("A=1\rB=2\r").unwrap().get("B"), Some("2"));
    }

    #[test]
    fn keeps_every_dollar() {
        for written in ["pa$word$", "\"pa$word$\"", "'pa$word$'", r"pa\$word\$"] {
            assert_eq!(parse(&format!("A={written}")).unwrap().get("A"), Some("pa$word$"));
        }
    }

    #[test]
    fn a_bad_line_is_numbered_and_not_quoted() {
        for line in ["sk-secret", "B=sk-secret more", "B=\"sk-secret", "B: sk-secret"] {
            let problem = parse(&format!("A=1\r\n\r\n{line}\r\nC=2\r\n")).unwrap_err().to_string();
            assert!(problem.starts_with(".env:3: ") && !problem.contains("secret"), "{problem}");
        }
    }

    #[test]
    fn stand_ins_are_not_secrets() {
        let env = parse("A=ChangeMe\nB=your-api-key-here\nC=dummy").unwrap();
        assert_eq!(["A", "B", "C"].map(|name| env.secret(name).is_some()), [false, false, true]);
        assert_eq!(format!("{env:?}"), r#"{"A", "B", "C"}"#);
    }

    #[test]
    fn expands_references_once() {
        let env = parse("A='${B}'\nBLANK=").unwrap();
        assert_eq!(env.expand("$x ${A} ${BLANK:-a:-b} ${C:-}$${A}").unwrap(), "$x ${B} a:-b ${A}");
        assert_eq!(env.expand("${BLANK}"), Err(ExpandError::Unset("BLANK".into())));
        for text in ["$ADMIN_KEY", "Bearer $A"] {
            assert_eq!(env.expand(text), Err(ExpandError::NoBraces));
        }
        for text in ["${A", "${}", "${sk-secret}", "${C:-${A}}"] {
            assert_eq!(env.expand(text), Err(ExpandError::Malformed));
        }
    }
}
