//! Config reloads and metrics must never widen access by accident.

use std::fs;

use http::Method;

use crate::support::{Answer, CHAIN, Waypost, chat, eventually};

const KEYS: &str = "keys:
  ana-payroll:
    key: key-of-ana
    models: [ma]
  bo: {key: key-of-bo}
";
const ANA: &[(&str, &str)] = &[("x-api-key", "key-of-ana")];
const BO: &[(&str, &str)] = &[("x-api-key", "key-of-bo")];

async fn status(waypost: &Waypost, model: &str, key: &[(&str, &str)]) -> u16 {
    waypost.send(chat(model, false), key).await.status
}

async fn logged(waypost: &Waypost, text: &str, count: usize) {
    eventually(text, async || waypost.output().matches(text).count() >= count).await;
}

#[tokio::test]
async fn an_emptied_truncated_or_deleted_config_is_not_loaded() {
    let config = format!("{CHAIN}{KEYS}");
    let waypost = Waypost::with(&config).await;
    let cuts = [Some(0), config.find("    models"), config.find("-of-ana"), config.find("fallback_providers"), None];
    for (done, cut) in cuts.into_iter().enumerate() {
        match cut {
            Some(length) => waypost.write("config.yaml", &config[..length]),
            None => fs::remove_file(waypost.path("config.yaml")).unwrap(),
        }
        logged(&waypost, "gone, empty or cut short", done + 1).await;
        assert_eq!(status(&waypost, "ma", &[]).await, 401);
        assert_eq!(status(&waypost, "ma", &[("x-api-key", "key")]).await, 401);
        assert_eq!((status(&waypost, "ma", ANA).await, status(&waypost, "b:mb", ANA).await), (200, 403));
    }
}

#[tokio::test]
async fn removing_keys_revokes_them_and_only_a_restart_opens_the_server() {
    let config = format!("{CHAIN}{KEYS}");
    let waypost = Waypost::with(&config).await;
    waypost.write("config.yaml", &config[..config.find("  bo:").unwrap()]);
    logged(&waypost, "config reloaded", 1).await;
    assert_eq!((status(&waypost, "ma", ANA).await, status(&waypost, "ma", BO).await), (200, 401));

    for (done, edit) in ["routing: {retries: 2}", "server: {allow_unauthenticated: true}"].into_iter().enumerate() {
        waypost.write("config.yaml", format!("{CHAIN}{edit}"));
        logged(&waypost, "config reloaded", done + 2).await;
        assert_eq!((status(&waypost, "ma", ANA).await, status(&waypost, "ma", &[]).await), (401, 401));
        assert_eq!(waypost.get("/admin/usage", &[]).await.status, 401);
        assert!(!waypost.get("/metrics", &[]).await.body.contains("ana-payroll"));
    }
    assert_eq!(status(&waypost.restart().await, "ma", &[]).await, 200);
}

#[tokio::test]
async fn once_there_are_keys_only_the_operator_reads_names_and_spending_in_the_metrics() {
    let config = "
model: {base_url: '${MOCK}/a/v1', default: ma, cost: {input: 1, output: 1}}
server: {admin_key: the-admin-key}
keys:
  ana-payroll: {key: key-of-ana, models: [ma], budget: {usd: 5, per: day}}
  bo: {key: key-of-bo}";
    let waypost = Waypost::with(config).await;
    assert_eq!([status(&waypost, "ma", ANA).await, status(&waypost, "ma", BO).await], [200, 200]);
    assert_eq!(status(&waypost, "other", ANA).await, 403);
    let is_whole = async || {
        let page = waypost.get("/metrics", &[("authorization", "Bearer the-admin-key")]).await.body;
        ["waypost_cost_usd_total", "waypost_budget_limit_usd{key=\"ana-payroll\"}", "key=\"bo\""]
            .map(|it| page.contains(it))
            == [true; 3]
    };
    eventually("the whole page", is_whole).await;
    for key in [&[][..], BO, &[("x-api-key", "a-guess")]] {
        let page = waypost.get("/metrics", key).await.body;
        assert!(["ana-payroll", "key=", "_usd", "_tokens"].iter().all(|it| !page.contains(it)), "{page}");
        let answered =
            page.lines().filter(|line| line.starts_with("waypost_requests_total") && line.contains("\"ok\""));
        assert_eq!(answered.map(|line| line.rsplit(' ').next().unwrap()).collect::<Vec<_>>(), ["2"]);
    }
}

#[tokio::test]
async fn a_page_on_a_listed_origin_may_patch() {
    let waypost = Waypost::with(&format!("{CHAIN}server: {{cors_origins: ['https://app.test']}}")).await;
    let asking = [("origin", "https://app.test"), ("access-control-request-method", "PATCH")];
    let preflight = Answer::to(waypost.request(Method::OPTIONS, "/admin/keys/ana", &asking)).await;
    assert!(preflight.header("access-control-allow-methods").contains("PATCH"), "{preflight:?}");
}
