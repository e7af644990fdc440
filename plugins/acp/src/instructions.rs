//! The system prompt, with the project's `AGENTS.md`.

use std::path::Path;

use tokio::{fs, io::AsyncReadExt};

const FILE: &str = "AGENTS.md";
const MAX_BYTES: u64 = 64 << 10;

pub(crate) async fn system_prompt(cwd: &Path) -> String {
    let mut prompt = format!("You are helping in the user's editor. The project's folder is {}.", cwd.display());
    let repository = cwd.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(cwd);
    let folders: Vec<_> = cwd.ancestors().take_while(|folder| folder.starts_with(repository)).collect();
    for path in folders.into_iter().rev().map(|folder| folder.join(FILE)) {
        if let Some(text) = read_inside(repository, &path).await {
            prompt += &format!("\n\nThe project's instructions, from {}:\n\n{}", path.display(), text.trim());
        }
    }
    prompt
}

/// A cloned repository could link the file to one of the user's secrets, so a link must stay inside it.
async fn read_inside(repository: &Path, path: &Path) -> Option<String> {
    let (repository, path) = (fs::canonicalize(repository).await.ok()?, fs::canonicalize(path).await.ok()?);
    let is_document = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
    if !path.starts_with(repository) || !is_document || !path.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    fs::File::open(path).await.ok()?.take(MAX_BYTES).read_to_end(&mut bytes).await.ok()?;
    let cut = if bytes.len() as u64 == MAX_BYTES { "\n[The rest of this file was cut off.]" } else { "" };
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned() + cut)
}
