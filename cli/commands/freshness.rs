//! `doctor`'s warnings about retired models and outdated prices.

use std::time::{Duration, SystemTime};

use waypost_routing::Target;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How many days before a model's retirement the warning starts.
const RETIREMENT_WARNING_DAYS: u32 = 60;
const MAX_CATALOG_AGE_DAYS: u64 = 90;

pub(super) struct Warning {
    pub subject: String,
    pub message: String,
    pub cure: String,
}

pub(super) fn retirement(target: &Target, now: SystemTime) -> Option<Warning> {
    let provider = &target.provider;
    let day = provider.spec.retirement(&target.model).filter(|day| *day < now + DAY * RETIREMENT_WARNING_DAYS)?;
    let verb = if day <= now { "was retired" } else { "will be retired" };
    Some(Warning {
        subject: target.to_string(),
        message: format!("{} {verb} on {}", target.model, provider.spec.retirements.get(&*target.model)?),
        cure: format!("choose a newer model from `waypost models --provider {}`", provider.id),
    })
}

/// `updated` is when `models.json` was written. That file overrides the built-in catalog, so its age is used instead.
pub(super) fn old_catalog(built_in: SystemTime, updated: Option<SystemTime>, now: SystemTime) -> Option<Warning> {
    let days = now.duration_since(updated.unwrap_or(built_in)).ok()?.as_secs() / DAY.as_secs();
    let source = if updated.is_some() { "models.json" } else { "the built-in catalog" };
    (days > MAX_CATALOG_AGE_DAYS).then(|| Warning {
        subject: "catalog".to_owned(),
        message: format!("the prices and limits in {source} are {days} days old"),
        cure: "run `waypost models update`, and upgrade Waypost for newer default models".to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_age_of_the_figures_in_use_is_what_counts() {
        let day = |number| SystemTime::UNIX_EPOCH + DAY * number;
        let message = |built_in, updated: Option<u32>| {
            old_catalog(day(built_in), updated.map(day), day(200)).map(|it| it.message)
        };
        assert_eq!(message(150, None), None);
        assert_eq!(message(0, Some(150)), None);
        assert_eq!(message(0, None).unwrap(), "the prices and limits in the built-in catalog are 200 days old");
        assert_eq!(message(150, Some(100)).unwrap(), "the prices and limits in models.json are 100 days old");
    }
}
