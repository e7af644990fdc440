//! `check` reports every setting that has no effect.

use crate::support::{CHAIN, Home};

#[tokio::test]
async fn check_names_each_key_that_has_no_effect_and_no_other() {
    let config = "
x-anchor: {a: 1}
provider: shadowed
model: {provider: a, default: ma, name: shadowed, reasoning_effort: high, aliases: {quick: 'a:one', own: 'a:two'}}
model_aliases: {quick: 'a:three'}
providers:
  a: {base_url: '${MOCK}/a/v1', url: shadowed, rate_limit_delay: 1, models: {ma: {timeout_seconds: 5}}}
custom_providers: [{name: b, base_url: '${MOCK}/b/v1', key_cmd_env: [HOME]}]
fallback_providers: [{provider: b, model: mb, timeout: 5}]
auxiliary: {transient_retries: 2, vision: {provider: a, download_timeout: 30}}
agent: {max_turns: 5}
terminal: {docker: {image: '${UNSET}'}}
cache: {ttl: 1h}
hooks: {post_tool_call: [{command: log.sh, async: true}]}
";
    let home = Home::new(config).await;
    let checked = home.run(&["check", "--json"]).await.json();
    let messages = checked["unused"].as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap());
    let named: Vec<_> = messages.map(|message| message.rsplit(": ").next().unwrap()).collect();
    let expected = [
        "provider",
        "model.name",
        "model.aliases.quick",
        "providers.a.url",
        "providers.a.rate_limit_delay",
        "providers.a.models.ma.timeout_seconds",
        "custom_providers[0].key_cmd_env",
        "fallback_providers[0].timeout",
        "auxiliary.transient_retries",
        "auxiliary.vision.download_timeout",
        "agent.max_turns",
        "terminal.docker.image",
        "cache.ttl",
        "hooks.post_tool_call[0].async",
    ];
    assert_eq!(named, expected);
    assert!(home.run(&["check"]).await.stderr.contains("config.yaml:12: no effect in Waypost: terminal.docker.image"));
}

#[cfg(all(feature = "aws", feature = "cron", feature = "external", feature = "mcp", feature = "memory"))]
#[tokio::test]
async fn what_a_plugin_does_not_read_of_its_section_is_named_too() {
    let sections = "
timezone: UTC
bedrock: {region: eu-west-1, discovery: {enabled: true}}
memory: {provider: builtin, nudge_interval: 10}
cron: {wrap_response: true, output_retention: 5, jbos: {}}
mcp_servers: {off: {enabled: false, url: 'http://127.0.0.1/mcp', sampling: {}, tools: {prompts: false}}}
plugins: {enabled: [data], entries: {data: {own: 1, llm: {allowed_model: [m]}}, idle: {timeout: 5}}}
";
    let home = Home::new(&format!("{CHAIN}{sections}")).await;
    home.write("plugins/data/plugin.yaml", "name: data");
    let said = home.run(&["check"]).await.stderr;
    let notes: Vec<_> = said.lines().filter_map(|line| Some(line.split_once("no effect in Waypost: ")?.1)).collect();
    let expected = [
        "bedrock.discovery.enabled",
        "memory.nudge_interval",
        "cron.wrap_response",
        "mcp_servers.off.sampling",
        "plugins.entries.idle.timeout",
    ];
    assert_eq!(notes, expected);
    assert!(said.contains("did you mean `jobs`?") && said.contains("`allowed_model` has no effect"), "{said}");
}

#[tokio::test]
async fn a_name_that_no_request_could_reach_is_refused() {
    for section in [
        "routes: {Default: ['a:m']}",
        "routes: {'aux:vision': ['a:m']}",
        "routes: {' padded': ['a:m']}",
        "model_aliases: {auto: 'a:m'}",
        "model: {aliases: {default: 'a:m'}}",
        "providers: {MAIN: {base_url: '${MOCK}'}}",
        "providers: {'custom:auto': {base_url: '${MOCK}'}}",
        "custom_providers: [{name: main, base_url: '${MOCK}'}]",
    ] {
        let run = Home::new(section).await.run(&["check"]).await;
        assert!(run.code == 2 && run.stderr.contains("config.yaml:1"), "{section}: {}", run.stderr);
    }
    let twice = Home::new(&format!("{CHAIN}auxiliary: {{vision: {{provider: a}}, Vision: {{provider: b}}}}")).await;
    assert!(twice.run(&["check"]).await.stderr.contains("is the same task as auxiliary.vision"));
}

#[tokio::test]
async fn a_litellm_config_is_refused_as_one() {
    for config in
        ["model_list: [{model_name: m, litellm_params: {model: openai/m}}]", "general_settings: {master_key: k}"]
    {
        let home = Home::new(config).await;
        for command in ["check", "serve"] {
            let run = home.run(&[command]).await;
            assert!(run.code == 2 && run.stderr.contains("this is a LiteLLM config"), "{}", run.stderr);
        }
    }
}
