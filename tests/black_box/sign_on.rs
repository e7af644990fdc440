//! OIDC tokens, browsers' sessions and roles, against a scripted issuer.

use std::collections::HashMap;

use http::Method;
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use serde_json::{Value, json};

use crate::keys::ADMIN;
use crate::support::{Answer, Home, Reply, Waypost, chat, eventually};
use crate::teams::{ONE, team_config};

const OIDC: &str = "server:
  admin_key: admin
  oidc:
    issuer: '${MOCK}/issuer'
    audience: waypost
    roles: {admin: [platform], viewer: [finance]}
    client_id: console
    client_secret: client-secret
    redirect_url: https://waypost.example/auth/callback
ledger: {prompts: true}";

struct Signer {
    id: &'static str,
    key: EncodingKey,
}

impl Signer {
    fn new(id: &'static str) -> Self {
        Self { id, key: EncodingKey::from_ec_der(&rcgen::KeyPair::generate().unwrap().serialize_der()) }
    }

    fn publish(&self, home: &Home) {
        let mut jwk = Jwk::from_encoding_key(&self.key, Algorithm::ES384).unwrap();
        jwk.common.key_id = Some(self.id.to_owned());
        let secret = json!({"kty": "oct", "kid": "shared", "k": "c2VjcmV0"});
        home.mock.script("jwks", [Reply::json(200, &json!({"keys": [{"kty": "new"}, secret, jwk]}))]);
    }

    fn sign(&self, claims: &Value) -> String {
        let header = Header { kid: Some(self.id.to_owned()), ..Header::new(Algorithm::ES384) };
        jsonwebtoken::encode(&header, claims, &self.key).unwrap()
    }
}

/// A member of `search`, with `changes`.
fn claims(home: &Home, changes: Value) -> Value {
    let (issuer, expires) = (format!("{}/issuer", home.mock.url()), jiff::Timestamp::now().as_second() + 600);
    let mut claims =
        json!({"iss": issuer, "aud": "waypost", "exp": expires, "sub": "ana", "groups": ["staff", "search"]});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

async fn start(config: &str) -> (Waypost, Signer) {
    let (home, signer) = (Home::new(&config.replace("server: {admin_key: admin}", OIDC)).await, Signer::new("first"));
    let at = |name: &str| format!("{}/{name}", home.mock.url());
    let discovery = json!({"issuer": at("issuer"), "jwks_uri": at("jwks"), "authorization_endpoint": at("page"), "token_endpoint": at("token")});
    home.mock.script("issuer", [Reply::json(200, &discovery)]);
    signer.publish(&home);
    (home.serve().await, signer)
}

async fn ask(waypost: &Waypost, token: &str) -> Answer {
    waypost.send(chat("ma", false), &[("authorization", &format!("Bearer {token}")), ("x-waypost-user", "bo")]).await
}

#[tokio::test]
async fn a_token_spends_its_teams_and_its_own_users_budget() {
    let (waypost, signer) = start(&team_config("user_budget: {usd: 0.005, per: day}", "")).await;
    let token = signer.sign(&claims(&waypost, json!({})));
    assert_eq!([ask(&waypost, &token).await.status, ask(&waypost, &token).await.status], [200, 402]);
    assert_eq!(ask(&waypost, &signer.sign(&claims(&waypost, json!({"sub": "cy"})))).await.status, 200);
    let entry = &waypost.get("/admin/requests?user=ana&outcome=ok", &ADMIN).await.json()["requests"][0];
    assert_eq!([&entry["key"], &entry["team"]], ["oidc:search", "search"]);
    assert!(!waypost.output().contains(&token));
}

#[tokio::test]
async fn a_token_that_is_wrong_in_any_way_reaches_no_provider() {
    let (waypost, signer) = start(&team_config("", "")).await;
    let (good, now) = (claims(&waypost, json!({})), jiff::Timestamp::now().as_second());
    let wrong = [
        json!({"exp": now - 60}),
        json!({"exp": null}),
        json!({"nbf": now + 300}),
        json!({"aud": "console"}),
        json!({"aud": null}),
        json!({"iss": "https://other.example"}),
        json!({"sub": null}),
    ];
    let mut tokens = Vec::from(wrong.map(|changes| signer.sign(&claims(&waypost, changes))));
    tokens.push(Signer::new("first").sign(&good));
    tokens.push(format!("eyJhbGciOiJub25lIn0.{}.", signer.sign(&good).split('.').nth(1).unwrap()));
    tokens
        .push(jsonwebtoken::encode(&Header::default(), &good, &EncodingKey::from_secret(b"secret").unwrap()).unwrap());
    for (at, token) in tokens.iter().enumerate() {
        assert_eq!(ask(&waypost, token).await.status, 401, "{at}");
    }
    for groups in [json!(["staff"]), json!(["finance"])] {
        assert_eq!(ask(&waypost, &signer.sign(&claims(&waypost, json!({"groups": groups})))).await.status, 403);
    }
    assert_eq!(
        waypost.send(chat("ma", false), &[("x-api-key", &signer.sign(&good)), ("x-waypost-team", "ads")]).await.status,
        403
    );
    assert!(waypost.mock.seen("a").is_empty());
}

#[tokio::test]
async fn the_issuers_new_key_is_picked_up_and_its_old_one_dropped() {
    let (waypost, old) = start(&team_config("", "")).await;
    let (new, claims) = (Signer::new("second"), claims(&waypost, json!({})));
    new.publish(&waypost);
    eventually("the new key", async || ask(&waypost, &new.sign(&claims)).await.status == 200).await;
    assert_ne!(ask(&waypost, &old.sign(&claims)).await.status, 200);
    assert_eq!(waypost.mock.seen("jwks").len(), 2);
}

#[tokio::test]
async fn a_token_is_never_passed_through_to_a_provider() {
    let (waypost, signer) = start(&team_config("", "").replace("api_key: key-a", "auth_mode: passthrough")).await;
    assert_eq!(ask(&waypost, &signer.sign(&claims(&waypost, json!({})))).await.text(), "from b");
    assert!(waypost.mock.seen("a").is_empty());
}

#[tokio::test]
async fn every_admin_route_with_every_role() {
    const FOR_MEMBERS: [&str; 7] = [
        "/admin/me",
        "/admin/keys",
        "/admin/teams",
        "/admin/teams/{name}",
        "/admin/usage",
        "/admin/requests",
        "/admin/requests/{name}",
    ];
    let (waypost, signer) = start(&team_config("", "")).await;
    let token = |group: &str| signer.sign(&claims(&waypost, json!({"groups": [group]})));
    let callers = [
        ("nobody", String::new()),
        ("key", "key-one".to_owned()),
        ("stranger", token("staff")),
        ("member", token("search")),
        ("viewer", token("finance")),
        ("admin", token("platform")),
        ("operator", "admin".to_owned()),
    ];
    let (description, mut tried) = (waypost.get("/openapi.json", &ADMIN).await.json(), 0);
    for (path, operations) in
        description["paths"].as_object().unwrap().iter().filter(|(it, _)| it.starts_with("/admin"))
    {
        for method in operations.as_object().unwrap().keys().filter(|method| *method != "parameters") {
            tried += 1;
            for (role, secret) in &callers {
                let (method, url) =
                    (Method::try_from(&*method.to_uppercase()).unwrap(), path.replace("{name}", "search"));
                let is_allowed = match *role {
                    "admin" | "operator" => true,
                    "viewer" => method == Method::GET,
                    "member" => method == Method::GET && FOR_MEMBERS.contains(&path.as_str()),
                    _ => false,
                };
                let answer = Answer::to(waypost.request(method.clone(), &url, &[("x-api-key", secret)])).await;
                let is_refused = [401, 403].contains(&answer.status);
                assert!(is_refused != is_allowed && answer.status < 500, "{role} {method} {path}: {answer:?}");
            }
        }
    }
    assert!(tried >= 25, "{tried}");
}

#[tokio::test]
async fn a_member_sees_only_their_team_and_only_an_admin_sees_prompts() {
    let (waypost, signer) = start(&team_config("", "")).await;
    waypost.post("/admin/teams", json!({"name": "ads"}), &ADMIN).await;
    waypost.post("/admin/keys", json!({"name": "ads-key", "team": "ads", "key": "ads-secret"}), &ADMIN).await;
    waypost.send(chat("ma", false), &[("x-api-key", "ads-secret"), ("x-request-id", "ads-request")]).await;
    waypost.mock.script("a", [Reply::error(400, "it quotes the prompt")]);
    waypost.send(chat("ma", false), &[ONE[0], ("x-request-id", "own")]).await;
    let get = async |group: &str, path: &str| {
        waypost.get(path, &[("x-api-key", &signer.sign(&claims(&waypost, json!({"groups": group}))))]).await
    };
    for path in ["/admin/keys", "/admin/teams", "/admin/usage?by=team", "/admin/requests"] {
        let (members, viewers) = (get("search", path).await.body, get("finance", path).await.body);
        assert!(members.contains("search") && !members.contains("\"ads") && viewers.contains("\"ads"), "{path}");
    }
    for path in ["/admin/teams/ads", "/admin/usage?team=ads", "/admin/requests?team=ads"] {
        assert_eq!(get("search", path).await.status, 403, "{path}");
    }
    assert_eq!(get("search", "/admin/requests/ads-request").await.status, 404);
    for (group, sees) in [("search", false), ("finance", false), ("platform", true)] {
        let shown = get(group, "/admin/requests/own").await;
        assert_eq!((shown.json()["prompt"].is_string(), shown.body.contains("it quotes")), (sees, sees), "{group}");
    }
}

#[tokio::test]
async fn a_browser_signs_on_changes_something_and_signs_out() {
    let (waypost, signer) = start(&team_config("", "")).await;
    let browser = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    let browser = browser.build().unwrap();
    let visit = async |path: &str, cookie: &str| {
        Answer::to(browser.get(format!("{}{path}", waypost.url)).header("cookie", cookie)).await
    };
    let cookie_of = |answer: &Answer| answer.header("set-cookie").split(';').next().unwrap().to_owned();
    for next in ["//other.example", "/%5Cother.example", "https://other.example", "/%09/other.example"] {
        assert_eq!(visit(&format!("/auth/login?next={next}"), "").await.status, 400, "{next}");
    }

    let login = visit("/auth/login?next=/ui%23keys", "").await;
    let asked: HashMap<_, _> = url::Url::parse(login.header("location")).unwrap().query_pairs().into_owned().collect();
    let (pending, back) = (cookie_of(&login), format!("/auth/callback?code=c&state={}", asked["state"]));
    let issue = |nonce: &str| {
        let token = signer.sign(&claims(&waypost, json!({"aud": "console", "nonce": nonce, "groups": ["platform"]})));
        waypost.mock.script("token", [Reply::json(200, &json!({"id_token": token}))]);
    };
    issue("of another sign-on");
    assert_eq!(visit(&back, &pending).await.status, 502);
    issue(&asked["nonce"]);
    assert_eq!(visit(&back, "").await.status, 400);
    assert_eq!(visit("/auth/callback?code=c&state=other", &pending).await.status, 400);
    let done = visit(&back, &pending).await;
    assert_eq!(done.header("location"), "/ui#keys");
    assert!(done.header("set-cookie").ends_with("HttpOnly; SameSite=Strict; Secure"));

    let (session, job) = (cookie_of(&done), json!({"name": "tea", "schedule": "every 1h", "prompt": "private"}));
    assert_eq!(
        visit("/admin/me", &session).await.json(),
        json!({"name": "ana", "role": "admin", "team": null, "signed_on": true})
    );
    let from_console = [("cookie", &*session), ("x-waypost-console", "1")];
    assert_eq!(waypost.post("/admin/cron", &job, &from_console[..1]).await.status, 403);
    assert_eq!(waypost.post("/admin/cron", &job, &from_console).await.status, 201);
    assert_eq!(waypost.post("/auth/logout", "", &from_console).await.status, 204);
    assert_eq!(visit("/admin/me", &session).await.status, 401);

    waypost.run(&["cron", "pause", "tea"]).await;
    assert_eq!(waypost.get("/admin/audit?action=cron.pause", &ADMIN).await.json()["events"][0]["target"], "tea");
    let trail = waypost.get("/admin/audit?actor=oidc:ana", &ADMIN).await;
    let actions = Vec::from_iter(trail.json()["events"].as_array().unwrap().iter().map(|it| it["action"].clone()));
    assert_eq!(actions, ["session.end", "POST /admin/cron", "session.start"]);
    assert!(!trail.body.contains("private") && !waypost.output().contains("client-secret"));
}
