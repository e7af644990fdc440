//! Signs a call with AWS Signature Version 4.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::box_error::BoxError;
use futures_util::future::BoxFuture;
use http::{HeaderName, HeaderValue};
use waypost_providers::{Failure, FailureKind};
use waypost_registry::{Call, Identity};
use waypost_support::{CredentialCache, PluginIo};

use crate::chain;

const SERVICE: &str = "bedrock";

pub(crate) struct SigV4 {
    plugin_io: PluginIo,
    region: String,
    credentials: CredentialCache<Credentials>,
}

impl SigV4 {
    pub(crate) fn new(plugin_io: PluginIo, region: String) -> Self {
        Self { plugin_io, region, credentials: CredentialCache::default() }
    }
}

impl Identity for SigV4 {
    fn authorize<'a>(&'a self, call: &'a mut Call) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async {
            let credentials =
                self.credentials.get(|| chain::look_up(self.plugin_io.clone(), self.region.clone())).await?;
            add_signature(call, credentials, &self.region, SystemTime::now())
                .map_err(|error| Failure::new(FailureKind::Unconfigured, format!("the call can't be signed: {error}")))
        })
    }

    fn refresh(&self) -> bool {
        self.credentials.invalidate()
    }
}

fn add_signature(call: &mut Call, credentials: Credentials, region: &str, now: SystemTime) -> Result<(), BoxError> {
    let identity = credentials.into();
    let region = call.url.host_str().and_then(region_of).unwrap_or(region);
    let settings = SigningSettings::default();
    let params = SigningParams::builder().identity(&identity).region(region).name(SERVICE).time(now).settings(settings);
    // Sign only the headers that must be signed, because a gateway may change the operator's extra headers.
    let headers = call.headers.iter().filter(|(name, _)| *name == "content-type" || name.as_str().starts_with("x-amz"));
    let headers = headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let request =
        SignableRequest::new(call.method.as_str(), call.url.as_str(), headers, SignableBody::Bytes(&call.body))?;
    let (additions, _) = sign(request, &params.build()?.into())?.into_parts();
    for (name, value) in additions.headers() {
        let mut value = HeaderValue::try_from(value)?;
        value.set_sensitive(name != "x-amz-date");
        call.headers.insert(HeaderName::try_from(name)?, value);
    }
    Ok(())
}

/// The region of a host such as `bedrock-runtime.REGION.amazonaws.com`, or of its FIPS or VPC endpoint.
fn region_of(host: &str) -> Option<&str> {
    let own =
        [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"].iter().find_map(|domain| host.strip_suffix(domain))?;
    own.split('.').skip_while(|label| !label.starts_with(SERVICE)).nth(1)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};
    use std::{fs, sync::Arc};

    use futures_util::{StreamExt, stream};
    use http::{HeaderMap, Method, StatusCode};
    use waypost_registry::{Registries, Reply, Transport, TransportBuilder, TransportOptions};

    use super::*;

    /// A fake transport that answers every call as a container's credential endpoint.
    struct Container;

    impl TransportBuilder for Container {
        fn build(&self, _: &TransportOptions) -> Result<Arc<dyn Transport>, Failure> {
            Ok(Arc::new(Self))
        }
    }

    impl Transport for Container {
        fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
            assert_eq!(call.url.as_str(), "http://127.0.0.1:1/role");
            let keys =
                r#"{"AccessKeyId":"ROLE","SecretAccessKey":"s","Token":"t","Expiration":"2100-01-01T00:00:00Z"}"#;
            let body = stream::iter([Ok(keys.into())]).boxed();
            Box::pin(async { Ok(Reply { status: StatusCode::OK, headers: HeaderMap::new(), body }) })
        }
    }

    fn call(url: &str) -> Call {
        let headers =
            HeaderMap::from_iter([(http::header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        Call { method: Method::POST, url: url.parse().unwrap(), headers, body: "{}".into() }
    }

    /// Returns the id of the access key that signs a call under these environment variables.
    async fn signer(variables: &[(&str, &str)]) -> Result<String, Failure> {
        let variables = variables.iter().chain(&[("AWS_EC2_METADATA_DISABLED", "true")]);
        let env = variables.map(|&(name, value)| (name.into(), value.into())).collect();
        let mut registries = Registries::default();
        registries.transport_builders.add("https", Arc::new(Container));
        let mut call = call("https://gateway.example/");
        SigV4::new(PluginIo::new(&env, &registries), "eu-west-1".into()).authorize(&mut call).await?;
        let signature = call.headers["authorization"].to_str().unwrap();
        assert!(signature.contains("/eu-west-1/bedrock/"), "{signature}");
        Ok(signature.split(['=', '/']).nth(1).unwrap().to_owned())
    }

    #[test]
    fn signs_as_botocore_does() {
        let mut call = call("https://bedrock-runtime.us-west-2.amazonaws.com/model/arn%3Aaws%3Ap%2Fm-v1%3A0/converse");
        let credentials = Credentials::new("AKID", "secret", Some("session".into()), None, "test");
        add_signature(&mut call, credentials, "eu-west-1", UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
        assert_eq!(
            call.headers["authorization"].to_str().unwrap(),
            "AWS4-HMAC-SHA256 Credential=AKID/20231114/us-west-2/bedrock/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date;x-amz-security-token, \
             Signature=e9e3d117de6b7526f3fe7cdf7653d5b782222760b17cd34e000a62f61b6ceedc"
        );
        assert!(call.headers["authorization"].is_sensitive() && call.headers["x-amz-security-token"].is_sensitive());
    }

    #[test]
    fn only_a_bedrock_host_names_the_region() {
        assert_eq!(region_of("vpce-1-a.bedrock-runtime.eu-north-1.vpce.amazonaws.com"), Some("eu-north-1"));
        assert_eq!(region_of("bedrock-runtime-fips.us-gov-west-1.amazonaws.com"), Some("us-gov-west-1"));
        assert_eq!(region_of("bedrock.corp.example"), None);
    }

    #[tokio::test]
    async fn the_chain_reads_the_given_variables_in_order() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "[profile lab]\naws_access_key_id=PROFILE\naws_secret_access_key=s").unwrap();
        let variables = [
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:1/role"),
            ("AWS_CONFIG_FILE", file.path().to_str().unwrap()),
            ("AWS_PROFILE", "lab"),
            ("AWS_ACCESS_KEY_ID", "VARIABLE"),
            ("AWS_SECRET_ACCESS_KEY", "s"),
        ];
        for (count, key) in [(1, "ROLE"), (3, "PROFILE"), (5, "VARIABLE")] {
            assert_eq!(signer(&variables[..count]).await.unwrap(), key);
        }
        let Failure { kind, message, .. } = signer(&[]).await.unwrap_err();
        assert!(kind == FailureKind::Unconfigured && message.contains("set AWS_BEARER_TOKEN_BEDROCK"), "{message}");
    }

    #[cfg(unix)]
    #[tokio::test]
    async fn a_credential_process_sees_no_key() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let command = r#"printf '{"AccessKeyId":"%s","SecretAccessKey":"s"}' "${OPENAI_API_KEY:-NONE}""#;
        fs::write(&file, format!("[default]\ncredential_process={command}")).unwrap();
        let variables = [("AWS_CONFIG_FILE", file.path().to_str().unwrap()), ("OPENAI_API_KEY", "sk-1")];
        assert_eq!(signer(&variables).await.unwrap(), "NONE");
    }
}
