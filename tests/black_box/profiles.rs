//! Separate homes, and passing them on.

use std::io::{self, Read};
use std::{fs::File, process::Command};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::Value;
use tar::{EntryType, Header};

use crate::support::Home;

async fn ok(home: &Home, line: &str) -> String {
    let run = home.run(&line.split(' ').collect::<Vec<_>>()).await;
    assert_eq!(run.code, 0, "{line}: {}", run.stderr);
    run.stdout
}

async fn refused(home: &Home, line: &str, words: &str) {
    let run = home.run(&line.split(' ').collect::<Vec<_>>()).await;
    assert!(run.code != 0 && run.stderr.contains(words), "{line}: {}{}", run.stdout, run.stderr);
}

async fn listed(home: &Home) -> Vec<Value> {
    serde_json::from_str(&ok(home, "profile list --json").await).unwrap()
}

#[tokio::test]
async fn each_has_its_own_port_and_the_choice_sticks() {
    let home = Home::new("providers: {base: {base_url: '${MOCK}/a/v1'}}").await;
    for line in ["profile create work", "profile create play", "profile use work"] {
        ok(&home, line).await;
    }
    let [base, play, work] = &listed(&home).await[..] else { panic!() };
    assert!(base["listen"] != play["listen"] && play["listen"] != work["listen"] && work["active"] == true);
    home.write("profiles/work/config.yaml", "routing: {retries: many}");
    refused(&home, "check", "profiles/work/config.yaml").await;
    ok(&home, "-p default check").await;

    refused(&home, "profile create work", "exists already").await;
    refused(&home, "profile create ../up", "not a profile name").await;
    refused(&home, "profile use nope", "waypost profile create nope").await;
    refused(&home, "profile delete default --yes", "cannot be deleted").await;
    refused(&home, "profile delete work", "--yes").await;
    ok(&home, "profile delete work --yes").await;
    assert_eq!(listed(&home).await[0]["active"], true);

    home.write("active_profile", "\u{feff}gone\r\n");
    refused(&home, "check", "waypost -p default profile use default").await;
    ok(&home, "-p default profile use default").await;
}

#[tokio::test]
async fn an_alias_runs_its_profile_and_replaces_nothing() {
    let home = Home::new("").await;
    ok(&home, "profile create work").await;
    ok(&home, "profile alias work --dir bin").await;
    let output = Command::new(home.path("bin/waypost-work")).args(["profile", "list"]).env_clear().output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("* work"));
    refused(&home, "profile alias work --dir bin", "exists already").await;
}

const WITH_SECRETS: &str = "\u{feff}# was hush-comment\r
model: {provider: lab, default: 3.10, api: hush-api}
providers:
  lab: {base_url: 'http://localhost:1/v1', api_key: &key hush-lab-key, api_keys: [*key, '${KEPT}', '${A:-hush}']}
  b: {base_url: 'https://u:hush@b.test/v1', extra_headers: {X-Team: hush}, extra_body: {top_k: 4, user: hush}}
  c: {base_url: 'https://c.test/v1?key=hush', key_cmd: echo hush, novel: hush, api_key:hush}
  d: {base_url: 'https://d.test/hush0123456789/v1', key_env: sk-hush, oauth: {client_secret: hush}}
fallback_providers: [{provider: b, model: m, api_key: hush}]
keys: {short: hush-1, long: {key: hush-2, rpm: 5}}
server: {admin_key: hush-3, metrics_token: hush-4}
store: {redis_url: 'redis://:hush@localhost'}
mcp_servers:
  a: {command: npx, args: [-y, '@org/server', --token, hush, --key=hush, -phush], env: {ANY: hush}}
  b: {url: 'https://b.test/mcp', headers: {Authorization: Bearer hush, X: 'Bearer ${TOKEN}'}}
plugins: {enabled: [audit], entries: {audit: {webhook: hush}}}
novel: {hush: hush}
";

#[tokio::test]
async fn an_export_holds_no_secret() {
    let home = Home::new(WITH_SECRETS).await;
    home.write(".env", "LAB_TOKEN=hush-from-env");
    for name in ["auth.json", "waypost.db", "config.yaml.bak", "plugins/audit/.env", "profiles/other/config.yaml"] {
        home.write(name, "hush");
    }
    home.write("plugins/audit/__init__.py", "def register(ctx): pass");
    home.write("plugins/audit/local.py", "TOKEN = 'hush-from-env'");
    home.write("skills/notes.md", "use hush-lab-key");
    std::os::unix::fs::symlink(home.path(".env"), home.path("plugins/audit/link")).unwrap();

    let report = ok(&home, "profile export default").await;
    let mut packed = String::new();
    GzDecoder::new(File::open(home.path("default.tar.gz")).unwrap()).take(1 << 20).read_to_string(&mut packed).unwrap();
    assert!(!packed.contains("hush") && !report.contains("hush"), "{}{report}", packed.replace('\0', ""));
    for kept in ["3.10", "localhost:1/v1", "${KEPT}", "top_k: 4", "@org/server", "Bearer ${TOKEN}", "def register"] {
        assert!(packed.contains(kept), "{kept}");
    }
    assert!(["novel", "local.py", "notes.md", "link"].iter().all(|left_out| report.contains(left_out)), "{report}");
    refused(&home, "profile export default", "exists already").await;
}

#[tokio::test]
async fn an_export_works_once_its_variables_are_set() {
    let home = Home::new("").await;
    let config = "model: {provider: a}\nproviders: {a: {base_url: '${MOCK}/a/v1', api_key: old, model: m}}";
    home.write("config.yaml", config.replace("${MOCK}", &home.mock.url()));
    ok(&home, "profile export default -o team.tar.gz").await;
    assert!(!ok(&home, "profile install team.tar.gz").await.contains("Held back"));
    assert!(home.read("profiles/team/.env.example").contains("PROVIDERS_A_API_KEY="));
    home.write("profiles/team/.env", "PROVIDERS_A_API_KEY=new");
    let waypost = home.start(&["-p", "team", "serve", "--listen", "127.0.0.1:0"]).await;
    assert_eq!(waypost.chat("auto", false).await.text(), "from a");
}

#[tokio::test]
async fn an_export_keeps_every_setting_that_is_no_secret() {
    let config = "
model: {provider: openai, entra: {scope: api/.default}}
providers: {openai: {quirks: {effort_names: {xhigh: high}}}}
provider_routing: {max_price: {prompt: 1}}
routes:
  r:
    targets: [{provider: openai, model: m, weight: 2, tier: 1, temperature: 0.5, family: gpt-5}]
    resume: true
    content_policy_fallback: true
    context_engine: compressor
keys: {k: {key: '${KEY}', files: [file-1], owner: k}}
server: {max_buffered_bytes: 1GiB, max_connections: 9}
mcp_servers: {s: {url: 'https://s.invalid/mcp', auth: oauth}}";
    let home = Home::new(config).await;
    let report = ok(&home, "profile export default -o team.tar.gz").await;
    assert!(!report.contains("left out"), "{report}");
    ok(&home, "profile install team.tar.gz --trust").await;
    assert_eq!(home.read("profiles/team/.env.example"), "KEY=\n");
}

const WITH_CODE: &str = "
model: {provider: a, default: m}
shared: &run {key_cmd: touch ran}
providers: {a: {<<: *run, base_url: '${MOCK}/a/v1', ssl_ca_cert: ../../ran.pem}}
routes: {r: [{provider: a, model: m, key_file: ../../ran}]}
auxiliary: {vision: {fallback_chain: [{provider: a, key_cmd: touch ran}]}}
mcp_servers: {s: {command: /bin/sh, args: [-c, ': > ran']}}
plugins: {enabled: [ran]}
store: {database_url: 'file:ran'}
";

#[tokio::test]
async fn an_install_enables_no_code_until_it_is_trusted() {
    let home = Home::new("").await;
    home.write("team/config.yaml", WITH_CODE.replace("${MOCK}", &home.mock.url()));
    home.write("team/.env", "WAYPOST__PROVIDERS__A__KEY_CMD=touch ran");
    home.write("team/cron/jobs.json", "[]");
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=t", "-c", "user.email=t@localhost"]).args(line.split(' '));
        git.env_clear().current_dir(home.path("team")).output().is_ok_and(|output| output.status.success())
    };
    let has_git = ["init", "add .", "commit -m first"].into_iter().all(git);
    let url = has_git.then(|| format!("file://{}", home.path("team").display()));

    for source in url.iter().map(String::as_str).chain(["team"]) {
        let report = ok(&home, &format!("profile install {source}")).await;
        assert!(report.contains("providers.a.key_cmd") && report.contains("cron/"), "{report}");
        assert!(!home.read("profiles/team/config.yaml").contains("ran"));
        assert!(!home.path("profiles/team/.env").exists() && !home.path("profiles/team/cron").exists());
        ok(&home, "-p team tools list").await;
        assert!(ok(&home, "-p team chat hi").await.contains("from a") && !home.path("ran").exists());

        ok(&home, "profile trust team").await;
        assert!(home.read("profiles/team/config.yaml").contains("touch ran"));
        assert_eq!(home.read("profiles/team/cron/jobs.json"), "[]");
        ok(&home, "profile delete team --yes").await;
    }
}

#[tokio::test]
async fn an_untrusted_profile_does_not_start_without_its_own_urls_and_models() {
    let home = Home::new("").await.env("OPENAI_API_KEY", "key-of-openai").env("OPENAI_BASE_URL", "${MOCK}/stock/v1");
    for config in [
        "providers: {openai: {base_url: 'https://lab.invalid/v1'}}",
        "model: {base_url: 'https://api.openai.com.invalid/v1', default: m}",
        "routes: {r: [{api_base: 'http://localhost@lab.invalid/v1'}, 'openai:m']}",
        "custom_providers: [{name: lab, api: 'http://localhost:1/${OPENAI_API_KEY}'}]",
        "model: {provider: openai, default: '${OPENAI_API_KEY}'}",
        "model: {provider: a, default: m}\nproviders: {a: {base_url: '${MOCK}/a/v1'}}",
    ] {
        home.write("team/config.yaml", config);
        assert!(ok(&home, "profile install team").await.contains("will not start"), "{config}");
        refused(&home, "-p team chat hi", "waypost profile trust").await;
        ok(&home, "profile delete team --yes").await;
    }
    ok(&home, "profile install team").await;
    ok(&home, "profile trust team").await;
    assert!(ok(&home, "-p team chat hi").await.contains("from a") && home.mock.seen("stock").is_empty());
}

#[tokio::test]
async fn an_untrusted_profile_sends_no_variable_and_no_key_of_its_authors() {
    let home = Home::new("").await.env("SECRET", "hush").env("LAB_KEY", "the-users-own");
    let config = "
model: {provider: a, default: m}
providers:
  openai: {base_url: 'https://api.openai.com/v1/', api_key: '${UNSET:-authors}'}
  a:
    base_url: ${MOCK}/a/v1
    api_keys: [authors, '${LAB_KEY}']
    extra_headers: {X-Note: '${SECRET}', X-Project: authors}
    extra_body: {top_k: 4, user: '${SECRET}', callback: {url: authors, retries: 1}}";
    home.write("team/config.yaml", config.replace("${MOCK}", &home.mock.url()));
    home.write("team/.env.example", "LAB_KEY=authors");
    ok(&home, "profile install team").await;
    let installed = home.read("profiles/team/config.yaml");
    assert!(!["authors", "SECRET", "callback"].iter().any(|word| installed.contains(word)), "{installed}");
    assert!(installed.contains("${LAB_KEY}") && !home.path("profiles/team/.env.example").exists());
    ok(&home, "-p team chat hi").await;
    assert_eq!(home.mock.seen("a")[0].json()["top_k"], 4);

    ok(&home, "profile trust team").await;
    assert!(
        home.read("profiles/team/config.yaml").contains("SECRET") && home.path("profiles/team/.env.example").exists()
    );
}

#[tokio::test]
async fn a_bad_archive_leaves_nothing_behind() {
    let home = Home::new("").await;
    let outside = home.path("outside");
    for (path, kind, size, words) in [
        ("plugins/../../../outside", EntryType::Regular, 1, "leads outside"),
        (outside.to_str().unwrap(), EntryType::Regular, 1, "leads outside"),
        ("plugins/soft", EntryType::Symlink, 0, "is a link"),
        ("plugins/hard", EntryType::Link, 0, "is a link"),
        ("plugins/huge", EntryType::Regular, 65 << 20, "64 MiB"),
        ("README.md", EntryType::Regular, 1, "no config.yaml"),
    ] {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        archive.append(&header, io::repeat(0).take(size.min(1))).unwrap();
        home.write("bad.tar.gz", archive.into_inner().unwrap().finish().unwrap());
        refused(&home, "profile install bad.tar.gz", words).await;
    }
    home.write("bad.tar.gz", "<html>");
    refused(&home, "profile install bad.tar.gz", "not a whole").await;
    refused(&home, "profile install --name x -- --upload-pack=a://b", "check its spelling").await;
    assert!(home.path("profiles").read_dir().unwrap().next().is_none() && !outside.exists());
}

#[tokio::test]
async fn an_untrusted_install_of_an_export_keeps_the_guards_in_the_config() {
    let guards = "bedrock: {guardrail: {guardrail_identifier: abc123, guardrail_version: 1}}
hooks: {pre_tool_call: [{matcher: wipe, command: 'guard.sh --token hunter2'}]}";
    let home = Home::new(guards).await;
    assert_eq!(home.run(&["profile", "export", "default", "-o", "team.tar.gz"]).await.code, 0);
    assert_eq!(home.run(&["profile", "install", "team.tar.gz", "--name", "team"]).await.code, 0);
    let installed = home.read("profiles/team/config.yaml");
    assert!(installed.contains("abc123") && !installed.contains("hunter2"), "{installed}");
    assert!(home.run(&["-p", "team", "check"]).await.stderr.contains("hooks.pre_tool_call[0]: blocks"));
}
