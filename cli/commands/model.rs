use waypost_config::bad_usage;
use waypost_registry::CommandError;
use waypost_routing::{Chain, ResolveError, RouteQuery, Source};

use crate::context::{Context, unresolved};
use crate::output;

/// Saves the target that a request for `model` resolves to now as the main model, which is what `auto` uses.
pub(crate) async fn set_model(context: &Context, model: &str, provider: Option<&str>) -> Result<(), CommandError> {
    if model.starts_with("aux:") {
        return Err(bad_usage("a task follows the main model, and cannot be it"));
    }
    let snapshot = context.runtime().await?.snapshot;
    let ask = RouteQuery { model: Some(model), provider, no_fallback: true, ..RouteQuery::default() };
    let is_route_or_alias = provider.is_none() && snapshot.chains().contains(&Chain::Named(model.to_owned()));
    let target = match snapshot.plan(&ask).await {
        Ok(plan) if !is_route_or_alias && plan.source != Source::Env => plan.targets.into_iter().next(),
        Ok(_) | Err(ResolveError::NoProvider) => None,
        Err(error) => return Err(unresolved(error)),
    };

    let file = context.sources.config_file();
    let (provider, model) =
        target.as_ref().map_or((None, model), |target| (Some(&*target.provider.id), &*target.model));
    waypost_config::set_main_model(&file, provider, model)?;
    let at = provider.map(|provider| format!(" at {provider}")).unwrap_or_default();
    output::line(format_args!("The main model is now {model}{at}, in {}.", file.display()))?;
    if let Some(Err(failure)) = target.as_ref().map(|target| target.client()) {
        output::note(format_args!("warning: {failure}"));
    }
    Ok(())
}
