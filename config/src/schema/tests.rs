use std::time::Duration;

use secrecy::ExposeSecret;

use crate::{Alias, Config, Endpoint, Settings, TargetSettings, load::tests::env};

fn load(text: &str) -> Result<Config, String> {
    Config::from_yaml(text, env(&[("KEY", "sk-secret"), ("TWO", "2")])).map_err(|error| error.to_string())
}

fn clean(text: &str) -> Settings {
    let config = load(text).unwrap();
    assert_eq!(config.warnings, []);
    config.settings
}

fn names(target: &TargetSettings) -> String {
    format!("{}|{}", target.provider.as_deref().unwrap_or_default(), target.model.as_deref().unwrap_or_default())
}

fn chain(targets: &[TargetSettings]) -> Vec<String> {
    targets.iter().map(names).collect()
}

fn keys(endpoint: &Endpoint) -> Vec<&str> {
    endpoint.api_keys.iter().map(ExposeSecret::expose_secret).collect()
}

#[test]
fn every_spelling_of_the_main_model_reads_the_same() {
    for text in [
        "model: {provider: My Lab, default: m, base_url: u, context_length: 8000}",
        "model: {provider: my-lab, default: '', model: m, api_base: u, context_length: '8_000'}\nprovider: other",
        "model: {name: m, provider: ''}\nprovider: my-lab\nbase_url: u\ncontext_length: 8000",
        "model: m\nprovider: my-lab\napi_base: u\ncontext_length: 8000",
    ] {
        let model = clean(text).model;
        assert_eq!(names(&model), "my-lab|m");
        assert_eq!((model.endpoint.base_url.as_deref(), model.info.context_length), (Some("u"), Some(8000)));
    }
}

#[test]
fn the_main_model_has_its_own_endpoint() {
    let text = "model: {api: k, api_mode: Responses, auth_mode: entra_id, entra: {scope: s}, api_key_env: AZ, \
                max_tokens: 9, default_headers: {X-Team: '${TWO}'}}";
    let TargetSettings { endpoint, info, .. } = clean(text).model;
    assert_eq!(keys(&endpoint), ["k"]);
    assert_eq!(endpoint.extra_headers["X-Team"].expose_secret(), "2");
    let texts = [endpoint.api_mode, endpoint.auth_mode, endpoint.key_env];
    assert_eq!(texts.map(Option::unwrap), ["responses", "entra_id", "AZ"]);
    assert_eq!(info.max_output_tokens, Some(9));
}

#[test]
fn what_hermes_leaves_unset_or_keeps_for_itself_loads_in_silence() {
    let settings = clean(
        "
model: ''
providers: {off: {enabled: false, api_key: '${UNSET}'}}
fallback_model: {}
provider_routing: {sort: price, only: null}
terminal: {cwd: '${UNSET}'}
store: {}
auxiliary:
  transient_retries: 2
  vision: {provider: auto, model: '', api_key: '', timeout: 0, extra_body: {}, download_timeout: 30}
  memory: {provider: main, timeout: 1.5, fallback_chain: []}
delegation: {model: null, child_timeout_seconds: 600}",
    );
    assert!(settings.providers["off"].disabled);
    assert_eq!(serde_json::to_string(&settings.provider_routing).unwrap(), r#"{"sort":"price"}"#);
    let tasks = settings.auxiliary.values().chain([&settings.delegation]);
    let tasks = tasks.map(|task| (names(&task.target), task.timeout, task.fallback_chain.as_ref().map(Vec::len)));
    let memory = ("|".into(), Some(Duration::from_millis(1500)), Some(0));
    assert_eq!(tasks.collect::<Vec<_>>(), [("|".into(), None, None), memory, ("|".into(), None, None)]);
}

#[test]
fn reads_providers_in_both_forms() {
    let providers = clean(
        "
providers:
  zeta:
    api: u
    api_key: ${KEY}
    api_keys: [changeme, '${UNSET:-}', 0123]
    request_timeout_seconds: ${TWO}
    stale_timeout_seconds: 3m
    models:
      GPT-4.1: {supports_vision: no, cost: {input: 0.2, output: 1, above: {200000: {input: 0.4}}}}
      bare:
custom_providers:
  - {name: Old Lab, url: v, transport: gemini, model: m, models: [a, {id: b, context_length: 5}]}",
    )
    .providers;
    assert_eq!(providers.keys().collect::<Vec<_>>(), ["zeta", "old-lab"]);
    let (zeta, old) = (&providers[0], &providers[1]);
    assert_eq!((zeta.place.0.as_str(), keys(&zeta.endpoint)), ("config.yaml:3", vec!["sk-secret", "0123"]));
    assert_eq!([zeta.request_timeout, zeta.idle_timeout].map(|time| time.unwrap().as_secs()), [2, 180]);
    assert_eq!(zeta.models.keys().collect::<Vec<_>>(), ["GPT-4.1", "bare"]);
    let cost = zeta.models[0].cost.as_ref().unwrap();
    assert_eq!((cost.input, cost.output, cost.above[&200_000].input), (0.2, 1.0, 0.4));
    assert_eq!(zeta.models[0].supports_vision, Some(false));
    let texts = [&zeta.endpoint.base_url, &old.endpoint.base_url, &old.endpoint.api_mode, &old.default_model];
    assert_eq!(texts.map(|text| text.as_deref().unwrap()), ["u", "v", "gemini", "m"]);
    assert_eq!((old.models["a"].context_length, old.models["b"].context_length), (None, Some(5)));
}

#[test]
fn extra_body_keeps_types_and_order() {
    let text =
        "model:\n  extra_body:\n    z: [1, -2, 0.5, '3', true, no, ~, '']\n    a.B: ${TWO}\n    c: {d: '${TWO}'}";
    let json = serde_json::to_string(&clean(text).model.endpoint.extra_body).unwrap();
    assert_eq!(json, r#"{"z":[1,-2,0.5,"3",true,"no",null,""],"a.B":2,"c":{"d":"2"}}"#);
}

#[test]
fn reads_chains_routes_and_aliases() {
    let settings = clean(
        "
x-lab: &lab {provider: lab, model: m}
fallback_model: *lab
fallback_providers: [a/b, {<<: *lab, model: n}]
routes: {Smart: [*lab, 'qwen3:8b'], short: 'a/b, c/d'}
model: {aliases: {quick: lost/one, brief: a/b}}
model_aliases: {quick: *lab, 'claude-*': {route: Smart}}",
    );
    assert_eq!(chain(&settings.fallback_providers), ["|a/b", "lab|n", "lab|m"]);
    assert_eq!(chain(&settings.routes["Smart"].targets), ["lab|m", "|qwen3:8b"]);
    assert_eq!(chain(&settings.routes["short"].targets), ["|a/b", "|c/d"]);
    let aliases = settings.model_aliases.values().map(|alias| match alias {
        Alias::Target(target) => names(target),
        Alias::Route { route, .. } => route.clone(),
    });
    assert_eq!(aliases.collect::<Vec<_>>(), ["lab|m", "|a/b", "Smart"]);
}

#[test]
fn reads_our_own_sections() {
    let Settings { routing, server, keys, .. } = clean(
        "
routing: {retries: 0, idle_timeout: 500ms, deadline: 1h, keep_alive: 90, resume: false}
server: {max_body_bytes: 2MiB, admin_key: '${KEY}', drain_timeout: 0}
keys: {a: {key: 0001}, b: none}",
    );
    assert_eq!((routing.retries, routing.max_attempts), (0, 12));
    let times = [routing.idle_timeout, routing.deadline, routing.keep_alive, server.drain_timeout];
    assert_eq!(times.map(|time| time.as_millis()), [500, 3_600_000, 90_000, 0]);
    assert_eq!(server.max_body_bytes, 2 << 20);
    let secrets = [&server.admin_key.unwrap(), &keys["a"].key, &keys["b"].key];
    assert_eq!(secrets.map(ExposeSecret::expose_secret), ["sk-secret", "0001", "none"]);
}

#[test]
fn an_address_without_a_host_is_on_loopback() {
    let listen = |text| clean(&format!("server: {{listen: '{text}'}}")).server.listen.to_string();
    assert_eq!(["80", ":80", "localhost:80"].map(listen), ["127.0.0.1:80"; 3]);
    assert_eq!(["[::1]:80", "0.0.0.0:80"].map(listen), ["[::1]:80", "0.0.0.0:80"]);
}

#[test]
fn warns_of_what_it_works_around() {
    for (text, warning) in [
        ("modle: m", "unknown key `modle`; did you mean `model`?"),
        ("providers: {a: {base_ulr: u}}", "providers.a: unknown key `base_ulr`; did you mean `base_url`?"),
        ("providers: {a: {api_key:sk-secret}}", "providers.a: unknown key `api_key...`; did you mean `api_key`?"),
        ("providers: {a: {baseUrl: u}}", "providers.a.baseUrl: read as `base_url`"),
        ("custom_providers: [{base_url: u}]", "custom_providers[0]: has no `name`"),
        ("custom_providers: [{name: a}, {name: A}]", "custom_providers[1]: is ignored"),
        ("fallback_providers: [{api_key: k}]", "fallback_providers[0]: names no `provider`"),
        ("auxiliary: {vision: m}", "auxiliary.vision: is ignored"),
        ("keys: {a: {key: k, budget: }}", "keys.a.budget: is blank"),
        ("ledger: {keep: 30}", "ledger.keep: is under a day"),
        ("cache: {max_bytes: 64}", "cache.max_bytes: is too small"),
    ] {
        let warnings = load(&format!("\n{text}")).unwrap().warnings;
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert!(warnings[0].to_string().starts_with(&format!("config.yaml:2: {warning}")), "{warnings:?}");
    }
}

#[test]
fn errors_give_the_line_and_never_the_value() {
    for (text, expected) in [
        ("routing: {retrys: 1}", "routing: unknown key `retrys`; did you mean `retries`?"),
        ("routing: {retries: '${KEY}'}", "routing.retries: expected a whole number"),
        ("routing: {max_attempts: 0}", "routing.max_attempts: expected a whole number from 1"),
        ("routing: {deadline: 0}", "routing.deadline: must be at least 1ms"),
        ("routing: {deadline: -1}", "routing.deadline: expected a duration"),
        ("routing: {deadline: 1e300}", "routing.deadline: expected a duration"),
        ("routing: {deadline: 2years}", "routing.deadline: expected a duration"),
        ("routes: {r: {targets: [a/b], resum: true}}", "routes.r: unknown key `resum`; did you mean `resume`?"),
        ("routes: {r: [{model: a, weight: -1}]}", "routes.r[0].weight: expected a whole number"),
        ("routes: {r: [{model: a, tier: 1}]}", "routes.r[0].tier: only targets with a `weight` share a tier"),
        (
            "routes: {r: [{model: a, weight: 1, tier: 2}, {model: b, weight: 1}]}",
            "routes.r: its targets are tried as they are listed",
        ),
        ("server: sk-secret", "server: expected a map"),
        ("server: {admin_key: }", "server.admin_key: is empty"),
        ("server: {admin_key: '${UNSET:-}'}", "server.admin_key: is empty"),
        ("server: {admin_key: [sk-secret]}", "server.admin_key: expected a single value"),
        ("server: {max_body_bytes: 0}", "server.max_body_bytes: expected a size"),
        ("keys: {a: {}}", "keys.a: has no `key`"),
        ("keys: {a: {key: k, rmp: 1}}", "keys.a: unknown key `rmp`"),
        ("keys: {a: {key: k, rpm: 0}}", "keys.a.rpm: expected a whole number"),
        ("keys: {a: {key: k, models: }}", "keys.a.models: is empty"),
        ("keys: {a: {key: k, expires: soon}}", "keys.a.expires: expected a date"),
        ("keys: {a: {key: k, budget: {usd: 5}}}", "keys.a.budget: needs `usd` and `per`"),
        ("keys: {a: {key: k, budget: {usd: -5, per: day}}}", "keys.a.budget.usd: expected US dollars"),
        ("keys: {operator: k}", "keys.operator: a key's name"),
        ("keys: {a: k, b: k}", "keys.b: holds the same key as `a`"),
        ("{keys: {a: k}, server: {admin_key: k}}", "keys.a: holds the same key as `server.admin_key`"),
        ("keys: {a: {key: k, models: ['']}}", "keys.a.models: is empty"),
        (
            "{keys: {a: {key: k, budget: {usd: 1, per: day}}}, ledger: {enabled: no}}",
            "ledger: a key or a team has a budget",
        ),
        ("{keys: {a: {key: k, team: serch}}, teams: {search: {}}}", "keys.a.team: is not under `teams`; did you mean"),
        ("{keys: {a: {key: k, team: ''}}}", "keys.a.team: is empty"),
        ("{keys: {a: {key_sha256: abc}}}", "keys.a.key_sha256: expected the key's SHA-256"),
        ("{server: {oidc: {issuer: 'http://sso.example', audience: a}}}", "server.oidc.issuer: expected an https URL"),
        ("{server: {oidc: {issuer: 'https://sso.example'}}}", "server.oidc: needs an `issuer`, and an `audience`"),
        ("credential_pool_strategies: {a: fair}", "credential_pool_strategies.a: expected one of fill_first"),
        ("keys: {sk-secret-0123456789abcdef: }", "keys.sk-s...: is empty"),
        ("routes: {a: []}", "routes.a: has no target"),
        ("routes: {a: [{provider: p, modle: m}]}", "routes.a[0]: unknown key `modle`"),
        ("model: {api_key: '${UNSET}'}", "model.api_key: needs the variable UNSET"),
        ("model: {extra_body: {a: ['${UNSET}']}}", "model.extra_body.a[0]: needs the variable UNSET"),
        ("model: {key_env: sk-secret}", "model.key_env: expected a variable's name"),
        ("model_aliases: {a: {route: r, model: m}}", "model_aliases.a: names both"),
        ("providers: {a: {}, A: {}}", "providers.A: is the same name"),
    ] {
        let error = load(&format!("\n{text}")).unwrap_err();
        assert!(error.starts_with(&format!("config.yaml:2: {expected}")), "{error}");
        assert!(error.lines().count() == 1 && !error.contains("secret"), "{error}");
    }
}

#[test]
fn reports_every_error_at_once() {
    let error = load("routing:\n  retries: x\nserver:\n\n  lisen: 1").unwrap_err();
    let places: Vec<_> = error.lines().filter_map(|line| line.split(": ").next()).collect();
    assert_eq!(places, ["config.yaml:2", "config.yaml:5"]);
}
