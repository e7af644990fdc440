//! Runs the same tests on SQLite and PostgreSQL. The latter is skipped unless `WAYPOST_TEST_DATABASE_URL` is set.

use std::fs;
use std::io::{self, Write};
use std::sync::{Arc, Once};

use futures_util::future::join_all;
use tokio_postgres::{Client, NoTls};
use waypost_providers::Usage;
use waypost_registry::store::{
    AuditEvent, AuditQuery, Batch, Database, Day, Dimension, Document, Entry, EntryQuery, Money, Page, StoreError,
    Totals, UsageQuery, unix_millis,
};

/// 2026-01-31.
const DAY: Day = Day(20_484);

/// Opens a new connection to the same database, as another replica would.
type Open<'a> = &'a dyn Fn() -> Arc<dyn Database>;

async fn on_each(test: impl AsyncFn(Open<'_>)) {
    let folder = tempfile::tempdir().unwrap();
    test(&|| sqlite(&folder.path().join("waypost.db"))).await;
    on_postgres(async |url, _| test(&|| waypost_plugin_postgres::open(url).unwrap()).await).await;
}

fn sqlite(path: &std::path::Path) -> Arc<dyn Database> {
    waypost_plugin_sqlite::open(&format!("file:{}", path.display())).unwrap()
}

/// Gives the test a schema of its own.
async fn on_postgres(test: impl AsyncFnOnce(&str, &Client)) {
    let Ok(url) = std::env::var("WAYPOST_TEST_DATABASE_URL") else {
        // Written directly, because the test runner would capture `eprintln!`.
        static NOTICE: Once = Once::new();
        let notice = b"PostgreSQL: SKIPPED, as WAYPOST_TEST_DATABASE_URL is not set.\n";
        return NOTICE.call_once(|| io::stderr().write_all(notice).unwrap());
    };
    let (admin, driver) = tokio_postgres::connect(&url, NoTls).await.unwrap();
    tokio::spawn(driver);
    let schema: String = admin.query_one_scalar("SELECT 'test_' || md5(random()::text)", &[]).await.unwrap();
    admin.batch_execute(&format!("CREATE SCHEMA {schema}; SET search_path = {schema}")).await.unwrap();
    let mark = if url.contains('?') { '&' } else { '?' };
    test(&format!("{url}{mark}options=-csearch_path%3D{schema}&application_name={schema}"), &admin).await;
    admin.batch_execute(&format!("DROP SCHEMA {schema} CASCADE")).await.unwrap();
}

fn entry(key: &str, model: &str, days_later: i64) -> Entry {
    Entry {
        unix_millis: (i64::from(DAY.0) + days_later) * Day::MILLIS,
        key: key.into(),
        model: model.into(),
        outcome: "ok".into(),
        usage: Usage {
            input: 1,
            cache_read: 2,
            cache_write: 4,
            cache_write_1h: 3,
            output: 6,
            reasoning: 5,
            ..Usage::default()
        },
        cost: Some(Money(10)),
        ..Entry::default()
    }
}

async fn append(database: &dyn Database, writer: i64, sequence: i64, entries: Vec<Entry>) {
    database.append(&Batch { writer, sequence, on_behalf_of: None, entries }).await.unwrap();
}

trait Latest {
    async fn latest(&self, limit: u32) -> Result<Vec<Entry>, StoreError>;
}

impl Latest for Arc<dyn Database> {
    async fn latest(&self, limit: u32) -> Result<Vec<Entry>, StoreError> {
        let query = EntryQuery { page: Page { limit, ..Page::default() }, with_prompts: true, ..EntryQuery::default() };
        Ok(self.entries(&query).await?.into_iter().map(|(_, entry)| entry).collect())
    }
}

async fn usage_lines(database: &dyn Database, query: UsageQuery) -> Vec<String> {
    let groups = database.usage(&query).await.unwrap().into_iter();
    let mut lines: Vec<_> = groups.map(|(names, sum)| format!("{} {}", names.join("/"), sum.requests)).collect();
    lines.sort();
    lines
}

async fn totals(database: &dyn Database) -> Totals {
    database.usage(&UsageQuery::default()).await.unwrap().pop().unwrap().1
}

fn document(name: &str, body: &str, expires_in: Option<i64>) -> Document {
    Document { name: name.into(), body: body.into(), expires_unix_millis: expires_in.map(|wait| unix_millis() + wait) }
}

#[tokio::test]
async fn entries_come_back_whole_and_add_up() {
    let full = Entry {
        request_id: "req-1".into(),
        team: "search".into(),
        route: "fleet".into(),
        user: "zoë".into(),
        tags: "a,b".into(),
        surface: "cron".into(),
        task: "vision".into(),
        plugin: "audit".into(),
        purpose: "résumé 🙂".into(),
        api: "chat".into(),
        provider: "lab".into(),
        outcome: "broken".into(),
        status: Some(502),
        attempts: 3,
        trail: Some("[]".into()),
        estimated: true,
        cost: None,
        duration_ms: u32::MAX,
        first_token_ms: Some(7),
        prompt: Some("'; --".into()),
        ..entry("ci", "large", 1)
    };
    let entries = [entry("ci", "small", 0), entry("ana", "small", 0), entry("ci", "small", 1), full.clone()];
    on_each(async |open| {
        let database = open();
        append(&*database, -1, 0, entries[..3].to_vec()).await;
        append(&*database, 2, 0, entries[3..].to_vec()).await;
        assert_eq!(database.latest(2).await.unwrap(), [full.clone(), entries[2].clone()]);
        let mut expected = Totals::default();
        entries.iter().for_each(|entry| expected.add(&Totals::of(entry)));
        assert_eq!(totals(&*database).await, expected);

        let report = async |query| usage_lines(&*database, query).await;
        use Dimension::{Key, Model, Plugin, Provider, Surface, Task};
        let by_day = UsageQuery { group_by: vec![Dimension::Day, Key], until: Some(DAY), ..UsageQuery::default() };
        assert_eq!(report(by_day).await, ["2026-01-31/ana 1", "2026-01-31/ci 1"]);
        let group_by = vec![Surface, Task, Plugin, Provider, Model];
        let of_key =
            UsageQuery { group_by, key: Some("ci".into()), since: Some(Day(DAY.0 + 1)), ..UsageQuery::default() };
        assert_eq!(report(of_key).await, ["////small 1", "cron/vision/audit/lab/large 1"]);
        assert!(report(UsageQuery { key: Some("nobody".into()), ..UsageQuery::default() }).await.is_empty());

        for (since, spent) in [(DAY, 20), (Day(DAY.0 + 1), 10)] {
            let mut spending = database.spending("ci", since).await.unwrap();
            spending.sort();
            assert_eq!(spending, [(-1, Money(spent)), (2, Money(0))]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_batch_repeated_by_concurrent_replicas_counts_once() {
    on_each(async |open| {
        join_all((0..8).map(async |replica| {
            let database = open();
            for sequence in [1, 1, 2, 3, 2] {
                append(&*database, replica / 2, sequence, vec![entry("ci", "a", 0), entry("ci", "b", 0)]).await;
            }
        }))
        .await;
        assert_eq!(totals(&*open()).await.requests, 24);
        assert_eq!(open().latest(100).await.unwrap().len(), 24);
    })
    .await;
}

#[tokio::test]
async fn extreme_values_in_an_entry_break_no_batch() {
    let long: String = (0..9000u32).filter_map(|n| char::from_u32(0x4e00 + n * 7919 % 20_000)).collect();
    let absurd = |model: &str| Entry {
        usage: Usage { input: u64::MAX, ..Usage::default() },
        cost: Some(Money(i64::MAX)),
        prompt: Some("a\0b".into()),
        ..entry("ci", model, 0)
    };
    on_each(async |open| {
        let database = open();
        for sequence in 0..3 {
            let models = [&long, &format!("{long}!"), "nul\0", "nul\0\0"];
            append(&*database, 1, sequence, models.map(absurd).into()).await;
        }
        append(&*database, 1, 3, Vec::new()).await;
        assert_eq!(totals(&*database).await.requests, 12);
        assert!(database.spending("ci", DAY).await.unwrap()[0].1 >= Money::from_usd(1e6));
        assert_eq!(database.latest(1).await.unwrap()[0].prompt.as_deref(), Some("a\u{fffd}b"));
    })
    .await;
}

#[tokio::test]
async fn pruning_keeps_the_totals_and_the_sequence_numbers() {
    on_each(async |open| {
        let database = open();
        let entries: Vec<_> = (0..4500).map(|n| entry("ci", "a", (n % 1500 == 0).into())).collect();
        append(&*database, 1, 1, entries.clone()).await;
        database.put("keys", &document("kept", "", None)).await.unwrap();
        database.prune(Day(DAY.0 + 1)).await.unwrap();
        append(&*database, 1, 1, entries).await;
        assert_eq!(database.latest(9000).await.unwrap().len(), 3);
        assert_eq!(totals(&*database).await.requests, 4500);
        assert_eq!(database.documents("keys").await.unwrap().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn documents_expire_and_only_one_creator_wins() {
    on_each(async |open| {
        let database = open();
        let (lasting, lapsing) = (document("Z", "new", None), document("a", "{}", Some(60_000)));
        for document in [&document("Z", "old", Some(-1)), &lapsing, &lasting, &document("gone", "", Some(-1))] {
            database.put("keys", document).await.unwrap();
        }
        assert_eq!(database.documents("keys").await.unwrap(), [lasting.clone(), lapsing]);
        assert_eq!(database.document("keys", "Z").await.unwrap(), Some(lasting));
        assert_eq!(database.document("keys", "gone").await.unwrap(), None);
        assert_eq!(database.document("other", "Z").await.unwrap(), None);

        for (name, winners) in [("gone", 1), ("fresh", 1), ("Z", 0), ("a", 0)] {
            let created = join_all((0..4).map(async |_| open().create("keys", &document(name, "", None)).await)).await;
            assert_eq!(created.into_iter().filter(|created| *created.as_ref().unwrap()).count(), winners, "{name}");
        }
        assert!(database.delete("keys", "Z").await.unwrap());
        assert!(!database.delete("keys", "Z").await.unwrap());
    })
    .await;
}

#[tokio::test]
async fn trimming_removes_what_expires_first_and_renewing_saves_a_document_from_it() {
    on_each(async |open| {
        let (database, body) = (open(), "é".repeat(5000));
        for (name, expires_in) in [("a", 60_000), ("b", 70_000), ("c", 80_000), ("gone", -1)] {
            database.put("responses", &document(name, &body, Some(expires_in))).await.unwrap();
        }
        database.put("other", &document("b", &body, Some(1000))).await.unwrap();
        for name in ["a", "gone", "absent"] {
            database.renew("responses", name, unix_millis() + 90_000).await.unwrap();
        }
        let names =
            async || Vec::from_iter(database.documents("responses").await.unwrap().into_iter().map(|it| it.name));
        database.trim("responses", u64::MAX).await.unwrap();
        assert_eq!(names().await, ["a", "b", "c"]);
        database.trim("responses", 25_000).await.unwrap();
        assert_eq!(names().await, ["a", "c"]);
        database.trim("responses", 1).await.unwrap();
        assert!(names().await.is_empty() && database.delete("other", "b").await.unwrap());
    })
    .await;
}

#[tokio::test]
async fn usage_and_spending_follow_teams_users_and_tags() {
    let of = |user: &str, tags: &str| Entry {
        team: "search".into(),
        user: user.into(),
        tags: tags.into(),
        accounts: vec!["team/search".into()],
        ..entry("ci", "a", 0)
    };
    let crash = Entry { key: "team/search".into(), ..of("", "") };
    let entries = vec![
        of("ana", "a,b%"),
        of("bo", "ab"),
        Entry { has_surplus_labels: true, ..of("cy", "") },
        crash,
        entry("ci", "a", 0),
    ];
    on_each(async |open| {
        let database = open();
        append(&*database, 1, 1, entries.clone()).await;
        append(&*database, 1, 2, entries.clone()).await;
        let by_user = UsageQuery { group_by: vec![Dimension::Team, Dimension::User], ..UsageQuery::default() };
        assert_eq!(
            usage_lines(&*database, by_user.clone()).await,
            ["/ 2", "search/ana 2", "search/bo 2", "search/other 2"]
        );
        for (tag, found) in [("a", &["search/ana 2"][..]), ("b%", &["search/ana 2"]), ("A", &[]), ("%", &[])] {
            assert_eq!(usage_lines(&*database, UsageQuery { tag: Some(tag.into()), ..by_user.clone() }).await, found);
        }
        assert_eq!(database.spending("team/search", DAY).await.unwrap(), [(1, Money(80))]);
        assert_eq!(totals(&*database).await.cost, Money(80));
    })
    .await;
}

#[tokio::test]
async fn a_search_applies_every_filter_and_its_pages_skip_nothing() {
    let numbered = |n: i64| Entry {
        request_id: n.to_string(),
        unix_millis: n / 4,
        team: ["", "search"][(n % 2) as usize].into(),
        user: ["", "ana", "bo"][(n % 3) as usize].into(),
        outcome: if n % 5 == 0 { "failed" } else { "ok" }.into(),
        prompt: Some("secret".into()),
        ..entry(if n < 30 { "old" } else { "new" }, "a", 0)
    };
    on_each(async |open| {
        let database = open();
        append(&*database, 1, 1, (0..60).map(numbered).collect()).await;
        for chosen in 0..32 {
            let filter = |bit: u32, value: &str| (chosen >> bit & 1 == 1).then(|| value.to_owned());
            let outcome = filter(3, "failed").or(filter(4, "ok"));
            let (key, team, user) = (filter(0, "new"), filter(1, "search"), filter(2, "ana"));
            let page = Page { since: Some(1), until: Some(13), before: None, limit: 3 };
            let mut query = EntryQuery { key, team, user, outcome, page, ..EntryQuery::default() };
            let fits = |it: &Entry| {
                let filters = [
                    (&query.key, &it.key),
                    (&query.team, &it.team),
                    (&query.user, &it.user),
                    (&query.outcome, &it.outcome),
                ];
                filters.iter().all(|(wanted, value)| wanted.as_deref().is_none_or(|wanted| wanted == &***value))
            };
            let expected: Vec<_> =
                (4..56).rev().map(numbered).filter(fits).map(|it| Entry { prompt: None, ..it }).collect();
            let mut found = Vec::new();
            while let rows @ [.., (last, _)] = &database.entries(&query).await.unwrap()[..] {
                query.page.before = Some(*last);
                found.extend(rows.iter().map(|(_, entry)| entry.clone()));
            }
            assert_eq!(found, expected, "{query:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn the_audit_trail_is_searched_and_never_pruned() {
    let event = |actor: &str| AuditEvent {
        unix_millis: 5,
        actor: actor.into(),
        action: "key.create".into(),
        target: "ci".into(),
        details: "{}".into(),
    };
    on_each(async |open| {
        let database = open();
        for actor in ["operator", "oidc:ana"] {
            database.add_audit_event(&event(actor)).await.unwrap();
        }
        database.prune(DAY).await.unwrap();
        let found =
            async |query| Vec::from_iter(database.audit_events(&query).await.unwrap().into_iter().map(|(_, it)| it));
        assert_eq!(found(AuditQuery::default()).await, [event("oidc:ana"), event("operator")]);
        assert_eq!(
            found(AuditQuery { actor: Some("operator".into()), ..AuditQuery::default() }).await,
            [event("operator")]
        );
    })
    .await;
}

#[tokio::test]
async fn a_postgres_database_in_the_first_format_migrates_whole() {
    on_postgres(async |url, admin| {
        let rows = "UPDATE waypost_format SET version = 1;
            INSERT INTO waypost_daily VALUES ('ci', 20484, 7, '', '', '', 'lab', 'a', 2, 0, 0, 0, 1, 0, 0, 0, 1, 0, 30),
                                             ('ci', 20484, 7, '', '', '', 'lab', 'b', 3, 0, 0, 0, 1, 0, 0, 0, 1, 0, 40);
            INSERT INTO waypost_entries VALUES (DEFAULT, 1, 'old', 'ci', '', '', '', '', 'chat', 'lab', 'a', 'ok', 200, 1,
                                                NULL, 1, 0, 0, 0, 1, 0, 0, 30, 5, NULL, NULL);
            INSERT INTO waypost_documents VALUES ('keys', 'ci', 0, '{}')";
        admin.batch_execute(&[include_str!("../../plugins/postgres/src/format-1.sql"), rows].concat()).await.unwrap();
        let replicas = [(); 3].map(|()| waypost_plugin_postgres::open(url).unwrap());
        for latest in join_all(replicas.iter().map(|database| database.latest(9))).await {
            assert_eq!(latest.unwrap()[0].request_id, "old");
        }
        let by_team = UsageQuery { group_by: vec![Dimension::Team, Dimension::Model], ..UsageQuery::default() };
        assert_eq!(usage_lines(&*replicas[0], by_team).await, ["/a 2", "/b 3"]);
        assert_eq!(replicas[0].spending("ci", DAY).await.unwrap(), [(7, Money(70))]);
        assert_eq!(replicas[0].documents("keys").await.unwrap().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn only_a_write_creates_the_file() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("new %20 folder?/waypost.db");
    let database = sqlite(&path);
    assert!(database.usage(&UsageQuery::default()).await.unwrap().is_empty());
    assert!(!database.delete("keys", "ci").await.unwrap());
    database.prune(DAY).await.unwrap();
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);

    append(&*sqlite(&path), 1, 1, vec![entry("ci", "a", 0)]).await;
    assert_eq!(totals(&*database).await.requests, 1);
    #[cfg(unix)]
    for file in fs::read_dir(path.parent().unwrap()).unwrap() {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.unwrap().metadata().unwrap()) & 0o777, 0o600);
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_alone() {
    let home = tempfile::tempdir().unwrap();
    let (path, key) = (home.path().join("waypost.db"), document("ci", "", None));
    sqlite(&path).put("keys", &key).await.unwrap();
    let mut bytes = fs::read(&path).unwrap();
    // The last byte of the header's `user_version`.
    bytes[63] = 3;
    fs::write(&path, &bytes).unwrap();
    assert!(sqlite(&path).put("keys", &key).await.unwrap_err().0.contains("upgrade Waypost"));
    assert!(sqlite(&path).latest(1).await.is_err());
    assert_eq!(fs::read(&path).unwrap(), bytes);

    on_postgres(async |url, admin| {
        let open = || waypost_plugin_postgres::open(url).unwrap();
        open().latest(1).await.unwrap();
        admin.batch_execute("UPDATE waypost_format SET version = 3").await.unwrap();
        assert!(open().put("keys", &key).await.unwrap_err().0.contains("upgrade Waypost"));
    })
    .await;
}

#[tokio::test]
async fn postgres_reconnects() {
    on_postgres(async |url, admin| {
        let database = waypost_plugin_postgres::open(url).unwrap();
        database.latest(1).await.unwrap();
        let end =
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = current_schema";
        assert_eq!(admin.query(end, &[]).await.unwrap().len(), 1);
        database.latest(1).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn errors_never_show_the_password() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for (url, cause) in [
        (format!("postgres://ana:hunter2@127.0.0.1:{port}/db"), "connecting"),
        (format!("postgres://ana:hunter2@127.0.0.1:{port}/db?sslmode=on"), "verify-full"),
        (format!("postgres://ana:hunter2@127.0.0.1:{port}/db?sslrootcert=absent.pem"), "absent.pem"),
        (format!("postgres://ana:a?hunter2=b@127.0.0.1:{port}/db?hunter2=1"), "percent-encoded"),
    ] {
        let error = async { waypost_plugin_postgres::open(&url)?.latest(1).await }.await.unwrap_err().0;
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}
