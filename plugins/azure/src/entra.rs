//! Entra ID tokens, from the first source that applies: a client secret, a workload identity, the machine's managed
//! identity, or the Azure CLI's login. Environment variables select among them.

use std::{sync::Arc, time::Duration};

use azure_core::credentials::{AccessToken, TokenCredential};
use azure_core::http::{ClientOptions, RetryOptions, Transport};
use azure_core::{Error, cloud::CustomConfiguration, error::ErrorKind, time::OffsetDateTime};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertionCredentialOptions, ClientSecretCredential,
    ClientSecretCredentialOptions, ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId,
    WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use futures_util::future::BoxFuture;
use http::{HeaderValue, header::AUTHORIZATION};
use tokio::time::timeout;
use waypost_providers::{Failure, FailureKind};
use waypost_registry::{Call, Identity};
use waypost_support::{CredentialCache, PluginIo};

use crate::sdk::SdkAdapter;

const PUBLIC_AUTHORITY: &str = "https://login.microsoftonline.com";
/// On another cloud the metadata service answers 404, which the Azure SDK keeps retrying.
const MANAGED_TIMEOUT: Duration = Duration::from_secs(8);
const CURE: &str = "run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET";

pub(crate) struct EntraId {
    sources: Arc<Sources>,
    bearer: CredentialCache<HeaderValue>,
}

impl EntraId {
    pub(crate) fn new(plugin_io: PluginIo, scope: String) -> Self {
        let sources = Sources { plugin_io: Arc::new(SdkAdapter(plugin_io)), scope };
        Self { sources: Arc::new(sources), bearer: CredentialCache::default() }
    }
}

impl Identity for EntraId {
    fn authorize<'a>(&'a self, call: &'a mut Call) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async {
            call.headers.insert(AUTHORIZATION, self.bearer.get(|| self.sources.clone().bearer()).await?);
            Ok(())
        })
    }

    fn refresh(&self) -> bool {
        self.bearer.invalidate()
    }
}

struct Sources {
    plugin_io: Arc<SdkAdapter>,
    scope: String,
}

impl Sources {
    async fn bearer(self: Arc<Self>) -> Result<(HeaderValue, Duration), Failure> {
        let no_token =
            |why: &str| Failure::new(FailureKind::Unconfigured, format!("no Entra ID token ({why}): {CURE}"));
        let token = self.token().await.map_err(|error| no_token(&first_line(&error)))?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.token.secret()))
            .map_err(|_| no_token("the one issued cannot stand in a header"))?;
        bearer.set_sensitive(true);
        Ok((bearer, (token.expires_on - OffsetDateTime::now_utc()).try_into().unwrap_or_default()))
    }

    async fn token(&self) -> azure_core::Result<AccessToken> {
        if let Some(application) = self.application()? {
            return application.get_token(&[&self.scope], None).await;
        }
        let both = |first: &Error, second: &Error| refusal(format!("{}; {}", first_line(first), first_line(second)));
        // Azure's own SDKs read this variable to choose a credential source.
        match self.variable("AZURE_TOKEN_CREDENTIALS").unwrap_or_default().to_lowercase().as_str() {
            "dev" | "azureclicredential" => self.cli_token().await,
            "prod" | "managedidentitycredential" => self.managed_token().await,
            "" => match self.managed_token().await {
                Ok(token) => Ok(token),
                Err(managed) => self.cli_token().await.map_err(|cli| both(&managed, &cli)),
            },
            _ => Err(refusal("AZURE_TOKEN_CREDENTIALS allows only sources that are not set up")),
        }
    }

    /// A partly configured application is an error, so that another identity is never used in its place.
    fn application(&self) -> azure_core::Result<Option<Arc<dyn TokenCredential>>> {
        let required = |name| self.variable(name).ok_or_else(|| refusal(format!("{name} is not set")));
        let client_options = self.client_options();
        if let Some(secret) = self.variable("AZURE_CLIENT_SECRET") {
            let (tenant, client) = (required("AZURE_TENANT_ID")?, required("AZURE_CLIENT_ID")?);
            let options = ClientSecretCredentialOptions { client_options };
            return Ok(Some(ClientSecretCredential::new(&tenant, client, secret.into(), Some(options))?));
        }
        if let Some(file) = self.variable("AZURE_FEDERATED_TOKEN_FILE") {
            return Ok(Some(WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                credential_options: ClientAssertionCredentialOptions { client_options },
                tenant_id: Some(required("AZURE_TENANT_ID")?),
                client_id: Some(required("AZURE_CLIENT_ID")?),
                token_file_path: Some(file.into()),
            }))?));
        }
        match self.variable("AZURE_CLIENT_CERTIFICATE_PATH") {
            Some(_) => Err(refusal("AZURE_CLIENT_CERTIFICATE_PATH is not supported")),
            None => Ok(None),
        }
    }

    async fn managed_token(&self) -> azure_core::Result<AccessToken> {
        let identity = ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
            user_assigned_id: self.variable("AZURE_CLIENT_ID").map(UserAssignedId::ClientId),
            client_options: self.client_options(),
        }))?;
        let token = timeout(MANAGED_TIMEOUT, identity.get_token(&[&self.scope], None)).await;
        token.unwrap_or_else(|_| Err(refusal("no managed identity answered")))
    }

    async fn cli_token(&self) -> azure_core::Result<AccessToken> {
        let login = AzureCliCredential::new(Some(AzureCliCredentialOptions {
            subscription: None,
            tenant_id: self.variable("AZURE_TENANT_ID"),
            executor: Some(self.plugin_io.clone()),
        }))?;
        login.get_token(&[&self.scope], None).await
    }

    fn client_options(&self) -> ClientOptions {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = self.variable("AZURE_AUTHORITY_HOST").unwrap_or_else(|| PUBLIC_AUTHORITY.to_owned());
        ClientOptions {
            transport: Some(Transport::new(self.plugin_io.clone())),
            retry: RetryOptions::none(),
            cloud: Some(Arc::new(cloud.into())),
            ..ClientOptions::default()
        }
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.plugin_io.0.env.get(name).map(str::to_owned)
    }
}

fn refusal(why: impl Into<String>) -> Error {
    Error::with_message(ErrorKind::Credential, why.into())
}

/// The error's first line. The rest holds only trace ids and links.
fn first_line(error: &Error) -> String {
    error.to_string().lines().next().unwrap_or_default().chars().take(300).collect()
}
