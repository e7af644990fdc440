use http::StatusCode;
use waypost_providers::ApiError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResolveError {
    #[error("{0}")]
    UnknownProvider(String),
    #[error("no auxiliary task is called `{name}`; the known ones are {known}")]
    UnknownTask { name: String, known: String },
    #[error("the route, alias or task has no target at {0}; leave out x-waypost-provider, or name one of its models")]
    NotAtProvider(String),
    #[error("The model `{name}` is not served here. {hint}")]
    NotListed { name: String, hint: String },
    #[error("this route needs a `model`: the default one is for chat")]
    NoModel,
    #[error("`models` may hold at most {0} names")]
    TooManyModels(usize),
    #[error("the name of a model, provider or task may be at most {0} bytes, with no control characters")]
    BadName(usize),
    #[error(
        "no provider is set up. Set a key such as OPENROUTER_API_KEY, OPENAI_API_KEY or ANTHROPIC_API_KEY in the \
         environment or the home's .env, start Ollama or LM Studio, or set model.provider in config.yaml. \
         `waypost providers` lists every provider with its variable"
    )]
    NoProvider,
}

impl From<ResolveError> for ApiError {
    fn from(error: ResolveError) -> Self {
        let (status, code, param) = match error {
            ResolveError::UnknownProvider(_) | ResolveError::NotAtProvider(_) => {
                (StatusCode::BAD_REQUEST, "unknown_provider", None)
            }
            ResolveError::UnknownTask { .. } => (StatusCode::BAD_REQUEST, "unknown_task", None),
            ResolveError::NoModel | ResolveError::BadName(_) => {
                (StatusCode::BAD_REQUEST, "invalid_model", Some("model"))
            }
            ResolveError::TooManyModels(_) => (StatusCode::BAD_REQUEST, "invalid_model", Some("models")),
            ResolveError::NotListed { .. } => (StatusCode::NOT_FOUND, "model_not_found", Some("model")),
            ResolveError::NoProvider => (StatusCode::SERVICE_UNAVAILABLE, "no_provider_configured", None),
        };
        Self { param, ..Self::new(status, code, error.to_string()) }
    }
}
