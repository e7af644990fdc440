use serde_json::{Value, json};
use waypost_config::{ConfigError, Problem, bad_usage};
use waypost_proxy::Runtime;
use waypost_registry::CommandError;

use crate::{args::Format, context::Context, output};

pub(crate) async fn run(context: &Context, strict: bool, format: Format) -> Result<(), CommandError> {
    let checked = async {
        let config = context.sources.load()?;
        Runtime::check_exposure(&config.settings)?;
        let Runtime { warnings, unused, .. } = context.compile(&config).await?;
        Ok((warnings, unused, config.file))
    };
    let (warnings, unused, file, errors) = match checked.await {
        Ok((warnings, unused, file)) => (warnings, unused, file, Vec::new()),
        Err(ConfigError(errors)) => (Vec::new(), Vec::new(), None, errors),
    };
    let passes = errors.is_empty() && (warnings.is_empty() || !strict);

    if format.json {
        let [errors, warnings, unused] = [&errors, &warnings, &unused].map(|problems| to_json(problems));
        output::json(&json!({"ok": passes, "errors": errors, "warnings": warnings, "unused": unused}))?;
    } else {
        unused.iter().for_each(|setting| output::note(format_args!("note: {setting}")));
        warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    }
    if !errors.is_empty() {
        return Err(ConfigError(errors).into());
    }
    if !passes {
        return Err(bad_usage("the config has warnings, which --strict does not allow"));
    }
    if !format.json {
        let absent =
            format!("There is no config file at {}, and the environment", context.sources.config_file().display());
        let subject = file.map_or(absent, |file| file.display().to_string());
        let count = match warnings.len() {
            0 => String::new(),
            1 => ", with 1 warning".to_owned(),
            count => format!(", with {count} warnings"),
        };
        output::line(format_args!("{subject} is valid{count}."))?;
    }
    Ok(())
}

fn to_json(problems: &[Problem]) -> Value {
    problems.iter().map(|problem| json!({"place": problem.place.0, "message": problem.message})).collect()
}
