//! A credential goes only to its own provider, and never appears in a response, a log or a command's output.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig, rustls::crypto::aws_lc_rs};

use crate::support::{CHAIN, Home, Reply, Seen, Waypost, chat, eventually, text};

fn everything(seen: &Seen) -> String {
    format!("{} {:?} {:?}", seen.uri, seen.headers, seen.body)
}

#[tokio::test]
async fn each_attempt_carries_its_own_key_and_nothing_of_the_callers() {
    let config = CHAIN.replace("provider-a}", "provider-a, extra_headers: {x-team: secret-of-a}}")
        + "  - {provider: c}\nkeys: {me: key-of-the-caller}";
    let waypost = Waypost::with(&config).await;
    waypost.mock.script("a", [Reply::error(404, "gone")]);
    waypost.mock.script("b", [Reply::error(404, "gone")]);
    let headers = [
        ("authorization", "Bearer key-of-the-caller"),
        ("x-api-key", "key-of-the-caller"),
        ("cookie", "of-the-caller"),
        ("x-waypost-session", "of-the-caller"),
    ];
    waypost.send(chat("auto", false), &headers).await;
    let [a, b, c] = ["a", "b", "c"].map(|provider| waypost.mock.seen(provider).remove(0));
    assert_eq!(
        (a.header("authorization"), a.header("x-team")),
        (Some("Bearer key-of-provider-a"), Some("secret-of-a"))
    );
    assert_eq!((b.header("authorization"), b.header("x-team")), (Some("Bearer key-of-provider-b"), None));
    assert_eq!(c.header("authorization"), None);
    for seen in [a, b, c] {
        assert!(!everything(&seen).contains("caller") && seen.header("user-agent").unwrap().starts_with("waypost/"));
    }
}

#[tokio::test]
async fn one_vendors_key_never_reaches_another_url() {
    let config = "
        model: {provider: custom, default: m, base_url: '${MOCK}/main/v1', api_key: key-of-main}
        providers:
          claude: {base_url: '${MOCK}/claude/v1'}
        fallback_providers:
          - {provider: openrouter, model: m}
          - {provider: custom, model: m, base_url: '${MOCK}/other/v1'}
          - {provider: claude, model: m}";
    let home =
        Home::new(config).await.env("OPENAI_API_KEY", "key-of-openai").env("ANTHROPIC_API_KEY", "key-of-anthropic");
    let waypost = home.env("OPENROUTER_BASE_URL", "${MOCK}/openrouter/v1").serve().await;
    waypost.mock.script("main", [Reply::error(404, "gone")]);
    waypost.mock.script("other", [Reply::error(404, "gone")]);
    waypost.chat("auto", false).await;
    assert_eq!(waypost.mock.calls(), ["main", "other", "claude"]);
    for provider in ["other", "claude"] {
        assert!(!everything(&waypost.mock.seen(provider)[0]).contains("key-of"));
    }
}

#[tokio::test]
async fn a_base_url_left_behind_by_another_provider_gets_no_key() {
    let config = "model: {provider: deepseek, default: m, base_url: 'https://openrouter.ai/api/v1'}";
    let run = Home::new(config).await.env("DEEPSEEK_API_KEY", "key-of-deepseek").run(&["explain", "--json"]).await;
    assert_eq!(run.json()["targets"][0]["base_url"], "https://api.deepseek.com/v1");
    assert!(run.stderr.contains("base_url is openrouter's"));
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let waypost = Waypost::with(CHAIN).await;
    let elsewhere = format!("{}/elsewhere/v1/chat/completions", waypost.mock.url());
    waypost.mock.script("a", [Reply::error(307, "moved").header("location", &elsewhere)]);
    assert_eq!(waypost.chat("auto", false).await.route(), "b mb config 2");
    assert_eq!(waypost.mock.calls(), ["a", "b"]);
}

#[tokio::test]
async fn a_key_that_a_provider_quotes_is_masked() {
    let config =
        CHAIN.replace("/a/v1", "/a/v1?token=query-secret").replace("${MOCK}/b/v1", "${DEAD}/v1?token=query-secret");
    let waypost = Home::new(&config).await.env("WAYPOST_LOG", "trace").serve().await;
    let quoted = "bad request for key-of-provider-a";
    let in_stream =
        Reply::events([crate::support::text("hi"), format!("data: {{\"error\": {{\"message\": \"{quoted}\"}}}}\n\n")]);
    let mut shown = String::new();
    for reply in [Reply::error(400, quoted), Reply::error(200, quoted), in_stream, Reply::error(401, quoted)] {
        waypost.mock.script("a", [reply]);
        let answer = waypost.chat("auto", true).await;
        assert!(answer.body.contains("[redacted]"), "{answer:?}");
        shown += &answer.body;
    }
    assert_eq!(waypost.mock.seen("a")[0].uri, "/a/v1/chat/completions?token=query-secret");
    waypost.printed("bad_credential").await;
    shown +=
        &(waypost.output() + &waypost.get("/admin/health", &[]).await.body + &waypost.get("/metrics", &[]).await.body);
    for command in ["explain", "doctor", "providers"] {
        let run = waypost.run(&[command, "--json"]).await;
        shown += &(run.stdout + &run.stderr);
    }
    assert!(!shown.contains("key-of-provider") && !shown.contains("query-secret"), "{shown}");
}

async fn tls_proxy(home: &Home) -> String {
    tls_server(home, true).await
}

/// Terminates TLS with a private CA's certificate, and forwards to the mock. A proxy does so for `llm.test`.
async fn tls_server(home: &Home, is_proxy: bool) -> String {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    home.write("ca.pem", authority.pem());
    let key = KeyPair::generate().unwrap();
    let leaf =
        CertificateParams::new(["llm.test".into(), "127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    let tls = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut tls = tls.with_single_cert(vec![leaf.der().clone()], key).unwrap();
    // Offer HTTP/2, as vendors do. The mock speaks only HTTP/1.1, so a client that accepted the offer would fail.
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, mock, tls) =
        (format!("http://{}", listener.local_addr().unwrap()), home.mock.address, TlsAcceptor::from(Arc::new(tls)));
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            if is_proxy {
                let mut head = Vec::new();
                while !head.ends_with(b"\r\n\r\n") {
                    head.push(client.read_u8().await.unwrap());
                }
                assert!(head.starts_with(b"CONNECT llm.test:443 "));
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            }
            let handshake = tls.accept(client);
            tokio::spawn(async move {
                copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(mock).await?).await
            });
        }
    });
    url
}

#[tokio::test]
async fn an_https_proxy_and_a_private_ca_are_honoured() {
    let config = CHAIN
        .replace("'${MOCK}/a/v1'", "'https://llm.test/a/v1', ssl_ca_cert: ca.pem")
        .replace("${MOCK}/c", "https://llm.test/c");
    let home = Home::new(&config).await.env("HTTP_PROXY", "${DEAD}");
    let proxy = tls_proxy(&home).await;
    let waypost = home.env("HTTPS_PROXY", &proxy).serve().await;
    assert_eq!(waypost.chat("auto", true).await.route(), "a ma config 1");
    assert_eq!(waypost.chat("mc", false).await.header("x-waypost-provider"), "b");
    assert!(waypost.mock.seen("c").is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_direct_https_call_trusts_only_the_systems_authorities() {
    let other = Home::new(CHAIN).await;
    tls_server(&other, false).await;
    for (authorities, provider) in [(None, "a"), (Some(other.path("ca.pem")), "b")] {
        let home = Home::new(&CHAIN.replace("${MOCK}/a", "${TLS}/a")).await.env("HTTPS_PROXY", "");
        let url = tls_server(&home, false).await.replace("http:", "https:");
        let authorities = authorities.unwrap_or(home.path("ca.pem"));
        let waypost = home.env("TLS", &url).env("SSL_CERT_FILE", authorities.to_str().unwrap()).serve().await;
        assert_eq!(waypost.chat("auto", true).await.header("x-waypost-provider"), provider);
        assert!(waypost.mock.seen(provider)[0].header("user-agent").unwrap().starts_with("waypost/"));
    }
}

#[tokio::test]
async fn streams_to_an_origin_that_offers_http2_do_not_queue() {
    let home = Home::new(&CHAIN.replace("'${MOCK}/a/v1'", "'https://llm.test/a/v1', ssl_ca_cert: ca.pem")).await;
    let proxy = tls_proxy(&home).await;
    let waypost = home.env("HTTPS_PROXY", &proxy).serve().await;
    waypost.mock.script("a", [Reply::events([text("Hello")]).then_hang()]);
    let open = || waypost.chat_request(chat("auto", true), &[]);
    // More than the 100 concurrent streams that one HTTP/2 connection commonly allows.
    let streams = futures_util::future::try_join_all((0..120).map(|_| open().send())).await.unwrap();
    assert!(streams.iter().all(|stream| stream.headers()["x-waypost-provider"] == "a"));
    eventually("all are open at once", async || waypost.mock.open_calls() == 120).await;
}

#[tokio::test]
async fn a_secret_in_the_query_is_masked_when_a_provider_echoes_it() {
    let waypost = Waypost::with("model: {base_url: '${MOCK}/a/v1?key=secret-in-query', default: m}").await;
    waypost.mock.script("a", [Reply::error(404, "no route /a/v1/chat/completions?key=secret-in-query")]);
    assert!(waypost.chat("m", false).await.message().contains("key=[redacted]"));
}
