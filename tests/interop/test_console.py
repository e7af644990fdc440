"""The console in real Chromium, and the OpenAPI description against the routes."""

import contextlib
import json
import os
import signal
import sqlite3
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from harness.browser import SIZES, after_a_refresh, audit, chromium, go, press, type_into
from harness.plugins import chat, config, says
from harness.processes import TOOLS, eventually, free_port, run, running, serving
from harness.provider import Reply
from harness.strict import STRICT
from openapi_spec_validator import validate
from playwright.sync_api import expect

HOSTILE = "<img/src=x/onerror=document.title='owned'></script>"
ADMIN = {"authorization": "Bearer admin-key"}
PAGES = ["Chains", "Requests", "Usage", "Teams", "Keys", "Audit", "Jobs", "Plugins", "Playground"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page, errors = browser.new_context().new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    yield page
    assert not errors and "owned" not in page.title() and page.locator("img").count() == 0
    page.context.close()


@pytest.fixture
def waypost(mock, tmp_path):
    limited = Reply.error(429, HOSTILE)
    limited.headers["retry-after"] = "600"
    mock.script(first=limited, second=STRICT["openai-chat"](), priced=says("Hello."))
    providers = {name: {"base_url": f"{mock.url}/{name}/v1"} for name in ("first", "second", "priced")}
    # A local server without a key counts as free, and this one is to have no known price.
    providers["second"]["api_key"] = "provider-key"
    providers["priced"]["cost"] = {"input": 100_000, "output": 100_000}
    config = {
        "model": {"provider": "first", "default": HOSTILE},
        "providers": providers,
        "fallback_providers": [{"provider": "second", "model": HOSTILE * 5}],
        "routing": {"retries": 0},
        "server": {"admin_key": "admin-key"},
        "keys": {"ci": "ci-key"},
        # Otherwise the provider's words are withheld, and never reach the page.
        "ledger": {"prompts": True},
    }
    with serving(tmp_path, config) as waypost:
        chat(waypost, HOSTILE, headers=ADMIN)
        yield waypost


def sign_in(page, waypost, key="admin-key"):
    assert page.goto(f"{waypost.url}/ui").status == 401
    expect(page.get_by_label("Admin key")).to_be_focused()
    page.keyboard.type(key + "\n")


def submit(page, texts):
    type_into(page.get_by_role("dialog"), texts)
    page.keyboard.press("Enter")


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))


def stored_key(waypost, name):
    return next(key for key in waypost.call("GET", "/admin/keys", None, ADMIN)["keys"] if key["name"] == name)


def stream(*deltas, finish="stop", pause=0):
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}] if finish else []
    reply = Reply.events(chunks, end="data: [DONE]\n\n" if finish else "")
    reply.pause = pause
    return reply


def test_only_the_admin_key_opens_it_and_signing_out_forgets_everything(page, waypost):
    for key in ("guess", "ci-key"):
        sign_in(page, waypost, key)
        expect(page.get_by_text("That is not the admin key.")).to_be_visible()
    sign_in(page, waypost)
    go(page, "Playground")
    type_into(page, {"Prompt": "private"})
    press(page, "Sign out")
    expect(page.get_by_label("Admin key")).to_be_focused()
    page.keyboard.type("admin-key\n")
    expect(page.get_by_role("textbox", name="Prompt")).to_have_value("Say hello in three languages.")


def test_a_fallback_shows_as_text_and_its_cooldown_is_cleared(page, waypost):
    sign_in(page, waypost)
    expect(page.get_by_role("listitem").first).to_contain_text(f"firstresting{HOSTILE}rate limited")
    press(page, "Clear cooldown of first")
    expect(page.get_by_role("listitem").first).to_contain_text("firstready")
    expect(page.get_by_role("main")).to_be_focused()

    go(page, "Requests")
    page.get_by_role("table").get_by_role("link").press("Enter")
    expect(page.locator(".attempt")).to_contain_text([f"429 · {HOSTILE}", "ok"])
    expect(page.locator("pre")).to_contain_text(HOSTILE)
    go(page, "Usage")
    expect(page.get_by_role("table")).to_contain_text(HOSTILE)


@pytest.mark.parametrize("status", [500, 404])
def test_a_failing_provider_is_not_ready_and_serves_nothing(mock, page, waypost, status):
    mock.answers["second"] = Reply.error(status, "down")
    chat(waypost, headers={**ADMIN, "x-request-id": ".."})
    sign_in(page, waypost)
    expect(page.get_by_role("listitem").nth(1)).to_contain_text("secondfailing")
    go(page, "Requests")
    failed = page.get_by_role("row", name="failed")
    expect(failed).to_contain_text("last tried")
    failed.get_by_role("link").press("Enter")
    expect(page.get_by_role("main")).to_contain_text("Last tried")
    expect(page.get_by_role("main")).not_to_contain_text("Served by")


def test_a_key_is_issued_edited_rotated_and_revoked_on_a_phone(page, waypost):
    page.set_viewport_size(SIZES["phone"])
    dialog = page.get_by_role("dialog")
    sign_in(page, waypost)
    go(page, "Keys")
    press(page, "Issue a key")
    submit(page, {"Name": "ci", "Models": "auto  priced:*, other", "Budget in dollars": "5", "Expires": "24h"})
    expect(dialog.get_by_role("alert")).to_contain_text("ci")
    expect(dialog.get_by_role("alert")).to_be_in_viewport(ratio=1)
    submit(page, {"Name": ".."})
    expect(dialog.locator("pre")).to_be_in_viewport(ratio=1)
    secret = dialog.locator("pre").inner_text()
    assert waypost.call("GET", "/v1/models", None, {"x-api-key": secret})["data"]
    press(dialog, "Done")
    expect(page.get_by_role("button", name="Issue a key")).to_be_focused()
    expect(page.locator("html")).not_to_contain_text(secret)
    issued = stored_key(waypost, "..")
    assert issued["models"] == ["auto", "priced:*", "other"]

    press(page, "Edit ..")
    expect(dialog.get_by_label("Models")).to_have_value("auto, priced:*, other")
    waypost.call("PATCH", "/admin/keys/~..", {"tpm": 900}, ADMIN)
    submit(page, {"Requests a minute": "7", "Budget in dollars": ""})
    expect(row(page, "..")).to_contain_text("7 requests/min")
    assert stored_key(waypost, "..") == {**issued, "rpm": 7, "tpm": 900, "budget": None}

    press(page, "Rotate ..")
    submit(page, {"The old secret works for": "0s"})
    assert waypost.call("GET", "/v1/models", None, {"x-api-key": dialog.locator("pre").inner_text()})["data"]
    assert chat(waypost, headers={"x-api-key": secret})["error"]["code"] == "invalid_api_key"
    press(dialog, "Done")
    press(page, "Revoke ..")
    expect(dialog.get_by_role("button", name="Cancel")).to_be_focused()
    press(dialog, "Revoke")
    expect(row(page, "..")).to_contain_text("revoked")


def test_a_team_is_added_used_edited_and_audited(page, waypost):
    dialog = page.get_by_role("dialog")
    sign_in(page, waypost)
    go(page, "Teams")
    press(page, "Add a team")
    submit(page, {"Name": "search", "Budget in dollars": "50", "Sign-on groups, with commas": "Search Team, ops"})
    expect(row(page, "search")).to_contain_text("$0.00 of $50.00 a month")
    assert waypost.call("GET", "/admin/teams/search", None, ADMIN)["groups"] == ["Search Team", "ops"]
    go(page, "Keys")
    press(page, "Issue a key")
    dialog.get_by_role("combobox", name="Team").press("s")
    submit(page, {"Name": "indexer"})
    chat(waypost, model="priced:m", headers={"x-api-key": dialog.locator("pre").inner_text()})
    page.keyboard.press("Escape")

    go(page, "Teams")
    expect(row(page, "search")).to_contain_text("$0.90 of $50.00")
    press(page, "Edit search")
    submit(page, {"Requests a minute": "60"})
    expect(row(page, "search")).to_contain_text("60 requests/min")
    press(page, "Delete search")
    press(dialog, "Delete")
    expect(dialog.get_by_role("alert")).to_contain_text("key")
    page.keyboard.press("Escape")

    go(page, "Audit")
    expect(page.get_by_role("row", name="key.create")).to_contain_text("indexer")
    type_into(page, {"Action": "team.update\n"})
    expect(page.locator("tbody tr")).to_contain_text(["rpm: none → 60"])
    expect(page.locator("tbody tr")).to_have_count(1)


def test_requests_are_searched_and_paged(page, waypost):
    for number in range(55):
        chat(waypost, model="priced:m", headers={"x-api-key": "ci-key", "x-waypost-user": f"u {number}&"})
    rows = page.locator("tbody tr")
    sign_in(page, waypost)
    go(page, "Requests")
    type_into(page, {"Key": "ci\n"})
    expect(page).to_have_url(f"{waypost.url}/ui#requests?key=ci")
    page.get_by_role("link", name="Older").press("Enter")
    expect(rows).to_have_count(5)
    type_into(page, {"User": "u 54&\n"})
    expect(rows).to_have_count(1)
    expect(page.get_by_label("User")).to_be_focused()
    page.go_back()
    expect(page.get_by_label("User")).to_have_value("")
    type_into(page, {"From": "last week\n"})
    expect(page.get_by_role("alert")).to_contain_text("since")
    press(page, "Clear")
    expect(rows).to_have_count(50)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_usage_agrees_with_the_command_line_and_never_calls_unpriced_free(page, waypost):
    sign_in(page, waypost)
    for name in ("Chains", "Requests", "Usage"):
        go(page, name)
        expect(page.get_by_role("main")).to_contain_text("unpriced")
        expect(page.get_by_role("main")).not_to_contain_text("$0.00")
    for days_ago in (8, 7, 0):
        chat(waypost, model=f"priced:m{days_ago}", headers=ADMIN)
        waypost.call("GET", "/admin/usage", None, ADMIN)
        with contextlib.closing(sqlite3.connect(waypost.home / "waypost.db")) as database, database:
            database.execute("UPDATE waypost_daily SET day = day - ? WHERE model = ?", (days_ago, f"m{days_ago}"))
    command = [os.environ["WAYPOST_BINARY"], "usage", "--since", "7d", "--json"]
    assert json.loads(run(command, waypost.home, WAYPOST_HOME=str(waypost.home)))["cost_usd"] == 1.8
    page.get_by_role("combobox", name="Period").press("7")
    page.get_by_role("combobox", name="Group by").press("k")
    expect(page.get_by_role("row", name="operator")).to_contain_text("$1.80 + 1 unpriced")
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.path().read_text().splitlines()[1].startswith("operator,3,")


def test_two_changes_in_quick_succession_both_hold(page, waypost):
    sign_in(page, waypost)
    go(page, "Usage")
    expect(page.get_by_role("combobox", name="Period")).to_be_visible()
    page.evaluate("""() => Object.entries({period: "7d", by: "key"}).forEach(([name, value]) =>
        Object.assign(document.querySelector(`select[name=${name}]`), {value}).dispatchEvent(new Event("change")))""")
    expect(page).to_have_url(f"{waypost.url}/ui#usage?by=key&since=7d&until=0d")


def test_a_refresh_brings_news_and_keeps_drafts_focus_menus_and_errors(page, waypost):
    sign_in(page, waypost)
    go(page, "Requests")
    type_into(page, {"Team": "half"})
    chat(waypost, headers=ADMIN)
    expect(page.locator("tbody tr")).to_have_count(2)
    page.keyboard.type(" typed")
    expect(page.get_by_label("Team")).to_have_value("half typed")
    page.get_by_role("combobox", name="Outcome").press("Space")
    chat(waypost, headers=ADMIN)
    expect(page.locator("tbody tr")).to_have_count(3)
    expect(page.locator("select:open")).to_have_count(1)
    page.keyboard.press("Escape")
    page.get_by_role("table").get_by_role("link").first.focus()
    chat(waypost, headers=ADMIN)
    expect(page.locator("tbody tr")).to_have_count(4)
    expect(page.get_by_role("table").get_by_role("link").nth(1)).to_be_focused()

    press(page, "Pause updates")
    after_a_refresh(page)
    chat(waypost, headers=ADMIN)
    after_a_refresh(page)
    assert page.locator("tbody tr").count() == 4
    press(page, "Resume updates")
    go(page, "Keys")
    waypost.call("POST", "/admin/keys", {"name": "elsewhere"}, ADMIN)
    expect(row(page, "elsewhere")).to_be_visible()


def test_an_open_server_refuses_its_first_key_and_the_error_stays(page, tmp_path):
    with serving(tmp_path, {}) as waypost:
        page.goto(f"{waypost.url}/ui#keys")
        press(page, "Issue a key")
        after_a_refresh(page)
        expect(page.get_by_role("alert")).to_contain_text("Set server.admin_key first")
        press(page, "Dismiss")
        expect(page.get_by_role("alert")).to_have_count(0)


def test_it_says_when_the_server_hangs_and_when_it_has_stopped(page, waypost):
    sign_in(page, waypost)
    go(page, "Requests")
    waypost.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("has not answered for 8 seconds. This page shows how")
    finally:
        waypost.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_have_count(0)
    go(page, "Playground")
    waypost.process.kill()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


def test_a_job_is_added_run_paused_and_removed(mock, page, waypost):
    mock.answers["second"] = says(HOSTILE)
    dialog = page.get_by_role("dialog")
    sign_in(page, waypost)
    go(page, "Jobs")
    press(page, "Add a job")
    submit(page, {"Prompt": HOSTILE, "Name": "digest", "Schedule": "daily"})
    waypost.call("POST", "/admin/cron", {"name": "other", "schedule": "every 12h", "prompt": "hi"}, ADMIN)
    expect(page.locator("tbody")).to_contain_text("other")
    expect(dialog.get_by_role("alert")).to_contain_text("every 30m")
    submit(page, {"Schedule": "every 12h"})
    press(page, "Run now digest")
    expect(page.get_by_role("row", name="second:").locator("pre")).to_have_text(HOSTILE, timeout=30_000)
    press(page, "Pause digest")
    expect(row(page, "digest")).to_contain_text("paused")
    expect(page.get_by_role("button", name="Resume digest")).to_be_focused()
    press(page, "Remove digest")
    press(dialog, "Remove")
    expect(row(page, "digest")).to_have_count(0)


def test_the_playground_takes_typing_and_links_to_its_request(mock, page, waypost):
    sign_in(page, waypost)
    go(page, "Playground")
    type_into(page, {"Prompt": "two\nlines"})
    page.keyboard.press("Control+Enter")
    expect(page.locator("#answer")).to_have_text("Hello.")
    assert mock.calls[-1].body["messages"][0]["content"] == "two\nlines"
    expect(page.locator("#result")).to_contain_text("Served bysecond:")
    expect(page.locator(".attempt")).to_contain_text(["skipped", "ok"])
    page.get_by_role("link", name="Open this request").press("Enter")
    expect(page.locator("pre")).to_contain_text("two\\nlines")
    page.go_back()
    expect(page.get_by_role("textbox", name="Prompt")).to_have_value("two\nlines")


def test_the_playground_says_how_each_answer_ended(mock, page, tmp_path):
    endings = [
        (stream({"content": "Once"}, finish="length"), "cut off The answer reached its limit"),
        (stream({"refusal": "I will not."}), "refused I will not."),
        (stream({"content": "So"}, finish="content_filter"), "refused The provider's content filter"),
        (Reply.error(400, HOSTILE), f"refused {HOSTILE}"),
        (stream({"content": "Half"}, finish=None), "cut off"),
        (Reply.error(500, "down"), "failed"),
    ]
    status = page.get_by_role("status")
    with serving(tmp_path, config(mock, routing={"retries": 0, "resume": False})) as waypost:
        page.goto(f"{waypost.url}/ui#playground")
        mock.script(a=stream({"content": "Late"}, pause=30))
        press(page, "Send")
        expect(status).to_contain_text("waiting")
        press(page, "Stop")
        expect(status).to_contain_text("stopped")
        expect(page.locator(".attempt")).to_contain_text("cancelled")
        for reply, expected in endings:
            mock.script(a=reply)
            press(page, "Send")
            expect(status).to_contain_text(expected)
        expect(page.locator("#result")).to_contain_text("Last trieda:ma")


def test_every_page_and_dialog_passes_axe_and_fits_a_phone(mock, page, waypost, tmp_path):
    long = "a-very-long-name-" * 3
    limits = {"budget": {"usd": 1, "per": "week"}, "rpm": 60, "models": ["priced:*", "auto"]}
    waypost.call("POST", "/admin/teams", {"name": "search", "groups": [HOSTILE], **limits}, ADMIN)
    key = waypost.call("POST", "/admin/keys", {"name": long, "team": "search", "expires": "24h", **limits}, ADMIN)
    chat(waypost, model="priced:m", headers={"x-api-key": key["key"], "x-waypost-user": "ana@example.com"})
    chat(waypost, model="first:m", headers={**ADMIN, "x-waypost-fallback": "off"})
    waypost.call("POST", "/admin/cron", {"name": long[:48], "schedule": "0 9 * * 1-5", "prompt": HOSTILE}, ADMIN)

    sign_in(page, waypost, "guess")
    expect(page.get_by_role("alert")).to_be_visible()
    audit(page, tmp_path / "sign-in")
    sign_in(page, waypost)
    for name in PAGES:
        go(page, name)
        if name == "Jobs":
            press(page, f"Run now {long[:48]}")
            expect(page.locator("td pre")).to_be_visible()
        if name == "Playground":
            press(page, "Send")
            expect(page.locator(".attempt")).to_have_count(2)
        audit(page, tmp_path / name)
    page.get_by_role("link", name="Open this request").press("Enter")
    expect(page.locator("pre")).to_be_visible()
    audit(page, tmp_path / "request")

    for name, opener in {"Teams": "Edit search", "Jobs": "Add a job", "Keys": "Issue a key"}.items():
        page.keyboard.press("Escape")
        go(page, name)
        press(page, opener)
        expect(page.get_by_role("dialog")).to_be_visible()
        audit(page, tmp_path / f"{name}-form")
    submit(page, {"Name": "ci"})
    expect(page.get_by_role("alert")).to_contain_text("ci")
    audit(page, tmp_path / "form-error")
    submit(page, {"Name": "ana"})
    expect(page.get_by_role("button", name="Copy")).to_be_focused()
    audit(page, tmp_path / "secret")
    page.keyboard.press("Escape")
    waypost.process.kill()
    expect(page.get_by_role("alert")).to_be_visible()
    audit(page, tmp_path / "stopped")


@pytest.fixture
def company(mock, tmp_path):
    """Waypost with sign-on. To the browser, `localhost` and the issuer's `127.0.0.1` are different sites."""
    mock.script(a=STRICT["openai-chat"]())
    port, issuer_port = free_port(), free_port()
    issuer, redirect = f"http://127.0.0.1:{issuer_port}", f"http://localhost:{port}/auth/callback"
    oidc = {"issuer": issuer, "roles": {"admin": ["platform"], "viewer": ["finance"]}, "redirect_url": redirect}
    oidc |= {"client_id": "console", "client_secret": "a secret: with+marks%"}
    settings = config(mock, teams={"search": {}, "ads": {}}, ledger={"prompts": True})
    settings["server"] = {"oidc": oidc, "admin_key": "admin-key"}
    command = ["node", Path(__file__).with_name("oidc_server.mjs"), str(issuer_port), redirect]
    with running(command, tmp_path, WAYPOST_TOOLS=str(TOOLS)):
        eventually("the issuer", lambda: urllib.request.urlopen(f"{issuer}/jwks").close() is None)
        with serving(tmp_path, settings, port=port) as waypost:
            for team in ("search", "ads"):
                key = waypost.call("POST", "/admin/keys", {"name": f"{team}-key", "team": team}, ADMIN)["key"]
                chat(waypost, "private", headers={"x-api-key": key, "x-request-id": team})
            waypost.call("POST", "/admin/cron", {"name": "digest", "schedule": "every 12h", "prompt": "hi"}, ADMIN)
            yield f"http://localhost:{port}/ui"


@pytest.mark.parametrize(
    ("login", "role", "pages"),
    [
        ("ana.platform", "admin", PAGES),
        ("bo.finance", "viewer", PAGES),
        ("cy.search", "member, search", ["Requests", "Usage", "Teams", "Keys", "Playground"]),
    ],
)
def test_a_person_signs_on_and_sees_what_their_role_allows(page, company, tmp_path, login, role, pages):
    page.goto(f"{company}#keys")
    page.get_by_role("link", name="Sign in with your organization").press("Enter")
    page.locator("[name=login]").press_sequentially(login)
    page.locator("[name=password]").press_sequentially("any\n")
    press(page, "Continue")
    expect(page.get_by_role("banner")).to_contain_text(f"{login} ({role})")
    expect(page.locator("tbody tr")).to_have_count(2 if pages == PAGES else 1)
    audit(page, tmp_path / login)

    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(pages)
    buttons = set()
    for name in pages:
        go(page, name)
        expect(page.get_by_role("alert")).to_have_count(0)
        buttons |= set(page.get_by_role("main").get_by_role("button").all_inner_texts())
    changes = buttons - {"Search", "Clear", "Download CSV", "Show dates", "Send", "Stop"}
    assert bool(changes) == (role == "admin"), changes
    press(page, "Send")
    expect(page.get_by_role("status")).to_contain_text("refused" if role == "viewer" else "answered")

    page.goto(f"{company}#request?id=search")
    expect(page.get_by_role("main")).to_contain_text("search-key")
    expect(page.locator("pre")).to_have_count(int(role == "admin"))
    if role == "admin":
        go(page, "Keys")
        press(page, "Revoke ads-key")
        press(page.get_by_role("dialog"), "Revoke")
        expect(row(page, "ads-key")).to_contain_text("revoked")
        go(page, "Audit")
        expect(page.get_by_role("row", name="key.revoke")).to_contain_text(f"oidc:{login}")

    other_tab = page.context.new_page()
    other_tab.goto(company)
    press(other_tab, "Sign out")
    for tab in (other_tab, page):
        expect(tab.get_by_role("heading", name="Sign in")).to_be_visible()


def test_an_empty_home_says_what_to_do(page, tmp_path):
    with serving(tmp_path, {}) as waypost:
        assert page.goto(f"{waypost.url}/ui").status == 200
        for name in PAGES[:-1]:
            go(page, name)
            expect(page.locator(".empty")).to_be_visible()


def test_another_site_cannot_use_an_open_server(mock, page, tmp_path):
    with serving(tmp_path, {}) as waypost:
        page.goto(f"{mock.url}/elsewhere")
        post = "url => fetch(url, {method: 'POST', mode: 'no-cors', body: '{\"name\": \"planted\"}'}).then(() => 1)"
        assert page.evaluate(post, f"{waypost.url}/admin/keys") == 1
        assert waypost.call("GET", "/admin/keys")["keys"] == []


def test_the_description_is_valid_and_every_route_in_it_exists(waypost):
    description = waypost.call("GET", "/openapi.json", None, ADMIN)
    validate(description)
    for path, operations in description["paths"].items():
        for method in operations.keys() - {"parameters"}:
            request = urllib.request.Request(waypost.url + path.format(name="x"), None, ADMIN, method=method.upper())
            with contextlib.closing(open_anyway(request)) as response:
                assert response.status != 405 and b"unknown_route" not in response.read(), (method, path)


def open_anyway(request):
    try:
        return urllib.request.urlopen(request, timeout=60)
    except urllib.error.HTTPError as error:
        return error
