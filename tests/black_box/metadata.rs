//! Model metadata: updating it, overriding it, and warnings about it.

use serde_json::json;

use crate::support::{Home, Reply, chat};

const CONFIG: &str = "
providers:
  deepseek: {base_url: '${MOCK}/deepseek/v1', api_key: k, models: {pinned: {max_output_tokens: 50}}}
";

#[tokio::test]
async fn an_update_reaches_a_running_server_and_the_config_still_wins() {
    let waypost = Home::new(CONFIG).await.serve().await;
    let model = json!({"limit": {"context": 9000, "output": 700}, "cost": {"input": 1, "output": 2}});
    let catalogue = json!({"deepseek": {"models": {"new": model, "pinned": model, "odd": {"limit": "none"}}}, "x": 1});
    waypost.mock.script("catalogue", [Reply::json(200, &catalogue), Reply::body(200, "text/html", "<html>")]);
    let changed = async |model: &str| {
        let mut request = chat(&format!("deepseek:{model}"), false);
        request["max_tokens"] = 32000.into();
        let answer = waypost.send(request, &[]).await;
        assert_eq!(answer.text(), "from deepseek");
        answer.header("x-waypost-changed").to_owned()
    };
    assert_eq!(changed("new").await, "");

    let update = ["models", "update", "--url", &format!("{}/catalogue", waypost.mock.url())];
    assert!(waypost.run(&update).await.stdout.starts_with("Saved 3 models of 1 providers"));
    waypost.printed("config reloaded").await;
    assert_eq!(changed("new").await, "max_tokens=700");
    assert_eq!(changed("pinned").await, "max_tokens=50");
    assert_eq!(changed("odd").await, "");

    let (saved, failed) = (waypost.read("models.json"), waypost.run(&update).await);
    assert!(failed.code == 1 && failed.stderr.contains("nothing was changed"));
    assert_eq!(waypost.read("models.json"), saved);
}

#[tokio::test]
async fn doctor_points_out_a_retired_model_and_old_prices() {
    let config = "model: {provider: deepseek, default: deepseek-chat, base_url: '${MOCK}/deepseek/v1', api_key: k}";
    let home = Home::new(config).await;
    home.write("models.json", r#"{"version": 1, "providers": {}}"#);
    let file = std::fs::File::options().write(true).open(home.path("models.json")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    let run = home.run(&["doctor"]).await;
    assert!(run.code == 0 && run.stdout.contains("deepseek-chat was retired on 2026-07-24"), "{}", run.stdout);
    assert!(run.stdout.contains("days old") && run.stdout.contains("waypost models update"));
}

#[tokio::test]
async fn check_names_a_family_that_is_not_known() {
    let config = "providers: {a: {base_url: '${MOCK}/a/v1', models: {x: {family: clawed}, y: {family: gpt-5.5}}}}";
    let run = Home::new(config).await.run(&["check"]).await;
    let said = run.stdout + &run.stderr;
    assert!(said.contains("`family: clawed` is no known family") && !said.contains("`family: gpt-5.5`"), "{said}");
}
