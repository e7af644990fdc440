//! Hermes Agent's `tts` and `stt` sections, read as the side tasks `tts` and `transcription`.

use indexmap::IndexMap;

use super::provider_name;
use crate::reader::Setting;
use crate::{Endpoint, TargetSettings, TaskSettings};

/// Engines that Hermes Agent runs itself, and that are not providers.
const ENGINES: [&str; 6] = ["edge", "kittentts", "local", "local_command", "neutts", "piper"];
/// The task, the provider, and the model that Hermes Agent takes if its section names none.
const DEFAULT_MODELS: [(&str, &str, &str); 4] = [
    ("tts", "openai", "gpt-4o-mini-tts"),
    ("transcription", "openai", "whisper-1"),
    ("transcription", "groq", "whisper-large-v3-turbo"),
    ("transcription", "mistral", "voxtral-mini-latest"),
];

/// A task under `auxiliary` takes precedence.
pub(super) fn add_tasks(tts: &Setting<'_>, stt: &Setting<'_>, tasks: &mut IndexMap<String, TaskSettings>) {
    for (name, section) in [("tts", tts), ("transcription", stt)] {
        section.mark_skipped();
        if !tasks.contains_key(name) {
            tasks.extend(task(name, section).map(|task| (name.to_owned(), task)));
        }
    }
}

fn task(name: &str, section: &Setting<'_>) -> Option<TaskSettings> {
    let written = section.child("provider").text()?;
    let provider = Some(provider_name(&written)).filter(|provider| !ENGINES.contains(&provider.as_str()))?;
    if section.child("enabled").flag() == Some(false) {
        return None;
    }
    let own = section.child(&written);
    [section, &section.child("provider"), &section.child("enabled"), &own].iter().for_each(|it| it.mark_read(&[]));
    let text = |keys: &[&str]| {
        let setting = keys.iter().map(|key| own.child(key)).find(Setting::is_set)?;
        setting.mark_read(&[]);
        setting.text()
    };

    let default = DEFAULT_MODELS.iter().find(|(task, known, _)| *task == name && *known == provider);
    let model = text(&["model", "model_id"]).or(default.map(|(.., model)| (*model).to_owned()));
    let (field, keys) =
        if name == "tts" { ("voice", ["voice", "voice_id"]) } else { ("language", ["language", "language_code"]) };
    let speed =
        text(&["speed"]).and_then(|speed| speed.parse::<f64>().ok()).map(|speed| ("speed".to_owned(), speed.into()));
    let endpoint = Endpoint {
        base_url: text(&["base_url"]),
        api_keys: text(&["api_key"]).map(Into::into).into_iter().collect(),
        extra_body: text(&keys).map(|value| (field.to_owned(), value.into())).into_iter().chain(speed).collect(),
        ..Endpoint::default()
    };
    let place = section.child("provider").place();
    let target = TargetSettings { place, provider: Some(provider), model, endpoint, ..TargetSettings::default() };
    Some(TaskSettings { target, timeout: None, fallback_chain: None })
}
