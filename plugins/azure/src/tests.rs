use std::fs;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, future::BoxFuture, stream};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use waypost_config::Config;
use waypost_providers::{AutoPick, Failure, FailureKind};
use waypost_registry::{Call, Plugin, Registries, Reply, Transport, TransportBuilder, TransportOptions};

use crate::Azure;

/// A mock transport for every URL. It numbers the tokens that it issues, and refuses the secret `wrong`.
#[derive(Clone, Default)]
struct TokenService(Arc<Mutex<Vec<String>>>);

impl TransportBuilder for TokenService {
    fn build(&self, _: &TransportOptions) -> Result<Arc<dyn Transport>, Failure> {
        Ok(Arc::new(self.clone()))
    }
}

impl Transport for TokenService {
    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        let mut calls = self.0.lock().unwrap();
        calls.push(format!("{} {}", call.url, String::from_utf8_lossy(&call.body)));
        let token = format!(r#""access_token":"t{}","token_type":"Bearer","resource":"r""#, calls.len());
        let (status, body) = match &calls[calls.len() - 1] {
            call if call.contains("wrong") => (StatusCode::UNAUTHORIZED, r#"{"error_description":"AADSTS7"}"#.into()),
            call if call.contains("resource=") => (StatusCode::OK, format!(r#"{{{token},"expires_on":"4102444800"}}"#)),
            _ => (StatusCode::OK, format!(r#"{{{token},"expires_in":3600}}"#)),
        };
        let body = stream::iter([Ok(body.into())]).boxed();
        Box::pin(async move { Ok(Reply { status, headers: HeaderMap::new(), body }) })
    }
}

struct Setup {
    registries: Registries,
    service: TokenService,
}

impl Setup {
    fn new(yaml: &str, variables: &[(&str, &str)]) -> Self {
        let application = [("AZURE_TENANT_ID", "tenant"), ("AZURE_CLIENT_ID", "client")];
        let env = application.iter().chain(variables).map(|&(name, value)| (name.into(), value.into())).collect();
        let (mut registries, service) = (Registries::default(), TokenService::default());
        registries.transport_builders.add("https", Arc::new(service.clone()));
        Azure.register(&Config::from_yaml(yaml, env).unwrap(), &mut registries).unwrap();
        Self { registries, service }
    }

    async fn bearer(&self) -> Result<HeaderValue, Failure> {
        let url = "https://lab.example/openai/v1".parse().unwrap();
        let mut call = Call { method: Method::POST, url, headers: HeaderMap::new(), body: "".into() };
        self.registries.auth_providers.get("entra_id").unwrap().authorize(&mut call).await?;
        Ok(call.headers["authorization"].clone())
    }

    fn calls(&self) -> String {
        self.service.0.lock().unwrap().join("\n")
    }
}

#[test]
fn registers_without_a_call_and_is_never_picked_unasked() {
    let setup = Setup::new("model: gpt-5", &[("AZURE_CLIENT_SECRET", "s")]);
    let spec = setup.registries.providers.get("azure-foundry").unwrap();
    assert_eq!((spec.auto, spec.base_url.as_deref(), setup.calls().as_str()), (AutoPick::Never, None, ""));
}

#[tokio::test]
async fn a_client_secret_buys_a_token_that_is_kept_until_refused() {
    let variables = [("AZURE_CLIENT_SECRET", "s"), ("AZURE_AUTHORITY_HOST", "https://login.example")];
    let setup = Setup::new("model: {entra: {scope: lab/.default}}", &variables);
    assert!(setup.bearer().await.unwrap().is_sensitive());
    assert_eq!(setup.bearer().await.unwrap(), "Bearer t1");
    assert_eq!(
        setup.calls(),
        "https://login.example/tenant/oauth2/v2.0/token \
         client_id=client&client_secret=s&grant_type=client_credentials&scope=lab%2F.default"
    );
    assert!(setup.registries.auth_providers.get("entra_id").unwrap().refresh());
    assert_eq!(setup.bearer().await.unwrap(), "Bearer t2");
}

#[tokio::test]
async fn a_refused_secret_is_explained_and_no_other_identity_is_tried() {
    let setup = Setup::new("", &[("AZURE_CLIENT_SECRET", "wrong")]);
    let Failure { kind, message, .. } = setup.bearer().await.unwrap_err();
    assert_eq!((kind, setup.calls().lines().count()), (FailureKind::Unconfigured, 1));
    assert!(message.contains("AADSTS7") && message.contains("az login") && !message.contains("wrong"), "{message}");
}

#[tokio::test]
async fn a_workload_identity_presents_its_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "assertion").unwrap();
    let setup = Setup::new("", &[("AZURE_FEDERATED_TOKEN_FILE", file.path().to_str().unwrap())]);
    assert_eq!(setup.bearer().await.unwrap(), "Bearer t1");
    assert!(setup.calls().contains("client_assertion=assertion&"), "{}", setup.calls());
}

#[tokio::test]
async fn a_managed_identity_is_asked_for_by_its_client_id() {
    let setup = Setup::new("", &[("AZURE_TOKEN_CREDENTIALS", "prod")]);
    assert_eq!(setup.bearer().await.unwrap(), "Bearer t1");
    assert!(setup.calls().contains("client_id=client"), "{}", setup.calls());
}

#[cfg(unix)]
#[tokio::test]
async fn the_cli_is_run_without_any_key() {
    use std::os::unix::fs::symlink;

    // Use a symlink, since executing a file that was only just written can fail with ETXTBSY.
    let folder = tempfile::tempdir().unwrap();
    symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/src/fake-az.sh"), folder.path().join("az")).unwrap();
    let path = folder.path().to_str().unwrap();
    let setup = Setup::new("", &[("AZURE_TOKEN_CREDENTIALS", "dev"), ("PATH", path), ("OPENAI_API_KEY", "sk-1")]);
    assert_eq!(setup.bearer().await.unwrap(), "Bearer saw-no-key");
    assert_eq!(setup.calls(), "");
}
