"""Logins and refreshes, against Authlib's server."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from harness.oauth import CLIENT_ID, login_service
from harness.processes import QUIET, eventually, run, serving

WAYPOST = os.environ["WAYPOST_BINARY"]
CHAT = {"messages": [{"role": "user", "content": "hi"}]}


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    with login_service() as service:
        yield service


def configure(home, service, provider="lab", **paths):
    oauth = {"client_id": CLIENT_ID, "scope": "inference"}
    oauth |= {key: service.url + path for key, path in {"token_url": "/token", **paths}.items()}
    settings = {"base_url": f"{service.url}/v1", "oauth": oauth, "discover_models": False}
    config = {"model": {"provider": provider, "default": "m"}, "providers": {provider: settings}}
    (home / "config.yaml").write_text(json.dumps(config))
    return config


def visit(page, _=None):
    urllib.request.urlopen(page, timeout=30).close()


def log_in(home, browser=visit, provider="lab"):
    env, pipe = {**QUIET, "WAYPOST_HOME": str(home)}, subprocess.PIPE
    command = [WAYPOST, "auth", "login", provider]
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True) as login:
        try:
            browser(next(line for line in login.stdout if line.startswith("  http")).strip(), login)
            return login.wait(30), login.stdout.read()
        finally:
            login.kill()


def chat(home):
    return run([WAYPOST, "chat", "hi"], home, WAYPOST_HOME=str(home)).strip()


def saved(home, provider="lab"):
    [entry] = json.loads((home / "auth.json").read_text())["credentials"][provider]
    return entry


def expire(home, provider="lab"):
    entry = saved(home, provider)
    entry["login"]["expires_at"] = 1
    (home / "auth.json").write_text(json.dumps({"version": 1, "credentials": {provider: [entry]}}))


def test_a_device_login_waits_for_approval(service, tmp_path):
    def hesitant(page, _):
        eventually("a poll", lambda: service.polls)
        visit(page)

    configure(tmp_path, service, device_url="/device")
    status, said = log_in(tmp_path, hesitant)
    assert status == 0 and not any(token in said for token in service.access | service.refresh)
    assert chat(tmp_path) == "hello" and not service.refreshes


def test_a_denied_login_saves_nothing(service, tmp_path):
    configure(tmp_path, service, device_url="/device")
    status, said = log_in(tmp_path, lambda page, _: visit(page + "&deny=1"))
    assert status == 1 and "access_denied" in said and not (tmp_path / "auth.json").exists()


def way_back(page):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(page).netloc)) as connection:
        connection.request("GET", page)
        return connection.getresponse().headers["location"]


def test_a_pkce_login_ignores_idle_connections_and_another_logins_answer(service, tmp_path):
    def browser(page, _):
        back = way_back(page)
        with socket.create_connection(("127.0.0.1", urlsplit(back).port)):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                visit(back.replace("state=", "state=other"))
            visit(back)

    configure(tmp_path, service, authorize_url="/authorize")
    assert log_in(tmp_path, browser)[0] == 0
    assert chat(tmp_path) == "hello"


def test_a_pkce_login_takes_a_pasted_address(service, tmp_path):
    configure(tmp_path, service, authorize_url="/authorize")
    assert log_in(tmp_path, lambda page, login: print(f"oops\n{way_back(page)}", file=login.stdin, flush=True))[0] == 0
    assert chat(tmp_path) == "hello"


@pytest.mark.parametrize("known_in_advance", [True, False])
def test_fifty_requests_over_two_processes_share_one_refresh(service, tmp_path, known_in_advance):
    config = configure(tmp_path, service, authorize_url="/authorize")
    log_in(tmp_path)
    service.access.clear()
    service.delay = 0.5
    if known_in_advance:
        expire(tmp_path)
    with serving(tmp_path, config) as one, serving(tmp_path, config) as two, ThreadPoolExecutor(50) as threads:
        answers = list(threads.map(lambda waypost: waypost.call("POST", "/v1/chat/completions", CHAT), [one, two] * 25))
    assert [answer["choices"][0]["message"]["content"] for answer in answers] == ["hello"] * 50
    assert len(service.refreshes) == 1
    assert service.refresh == {saved(tmp_path)["login"]["refresh_token"]}
    assert not any(token in one.log() for token in [*service.access, *service.refresh, *service.refreshes])


def test_a_refresh_outlives_the_request_that_began_it(service, tmp_path):
    config = configure(tmp_path, service, authorize_url="/authorize")
    log_in(tmp_path)
    expire(tmp_path)
    service.delay = 1
    with serving(tmp_path, config) as waypost:
        with contextlib.closing(http.client.HTTPConnection(urlsplit(waypost.url).netloc)) as impatient:
            impatient.request("POST", "/v1/chat/completions", json.dumps(CHAT))
            eventually("the refresh", lambda: service.refreshes)
        eventually("the new token, saved", lambda: saved(tmp_path)["login"]["refresh_token"] in service.refresh)
        waypost.call("POST", "/v1/chat/completions", CHAT)
    assert len(service.refreshes) == 1


def test_a_command_does_not_end_in_the_middle_of_a_refresh(service, tmp_path):
    configure(tmp_path, service, authorize_url="/authorize")
    log_in(tmp_path)
    expire(tmp_path)
    service.delay = 2
    env = {**QUIET, "WAYPOST_HOME": str(tmp_path)}
    config = json.loads((tmp_path / "config.yaml").read_text()) | {"routing": {"deadline": "1s"}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    assert subprocess.run([WAYPOST, "chat", "hi"], env=env, capture_output=True, timeout=60).returncode == 1
    assert service.refreshes and saved(tmp_path)["login"]["refresh_token"] not in service.refreshes


def test_a_stray_refusal_does_not_end_a_login_that_cannot_be_refreshed(service, tmp_path):
    config = configure(tmp_path, service, authorize_url="/authorize")
    log_in(tmp_path)
    service.refresh.clear()
    with serving(tmp_path, config) as waypost:
        good, service.access = service.access, type(service.access)()
        with pytest.raises(urllib.error.HTTPError):
            waypost.call("POST", "/v1/chat/completions", CHAT)
        service.access = good
        eventually("an answer", lambda: waypost.call("POST", "/v1/chat/completions", CHAT), seconds=30)


def test_a_token_is_renewed_before_it_expires_with_no_request_waiting(service, tmp_path):
    config = configure(tmp_path, service, authorize_url="/authorize")
    service.life = 8
    log_in(tmp_path)
    service.delay = 2
    with serving(tmp_path, config) as waypost:
        eventually("a refresh", lambda: waypost.call("POST", "/v1/chat/completions", CHAT) and service.refreshes)
        waypost.call("POST", "/v1/chat/completions", CHAT)
        assert len(service.access) == 1
        eventually("the new token, saved", lambda: saved(tmp_path)["login"]["refresh_token"] in service.refresh)


def test_a_token_that_expires_in_a_cooldown_is_refreshed_before_it_is_shown(service, tmp_path):
    config = configure(tmp_path, service, authorize_url="/authorize")
    service.life = 4
    log_in(tmp_path)
    service.retry_after = 5
    with serving(tmp_path, config | {"routing": {"retries": 0}}) as waypost:
        with pytest.raises(urllib.error.HTTPError, match="429"):
            waypost.call("POST", "/v1/chat/completions", CHAT)
        service.access.clear()
        service.retry_after = None
        eventually("an answer", lambda: waypost.call("POST", "/v1/chat/completions", CHAT))
    assert service.refreshes and not service.refused


def test_an_ended_login_says_so_and_a_server_takes_up_the_next(service, tmp_path):
    config = configure(tmp_path, service, authorize_url="/authorize")
    log_in(tmp_path)
    service.access.clear()
    service.refresh.clear()
    with serving(tmp_path, config) as waypost:
        with pytest.raises(urllib.error.HTTPError) as refusal:
            waypost.call("POST", "/v1/chat/completions", CHAT)
        assert "waypost auth login lab" in refusal.value.read().decode()
        log_in(tmp_path)
        eventually("an answer", lambda: waypost.call("POST", "/v1/chat/completions", CHAT), seconds=10)


def test_nous_gets_its_refresh_token_in_a_header(service, tmp_path):
    configure(tmp_path, service, "nous", device_url="/device")
    log_in(tmp_path, provider="nous")
    configure(tmp_path, service, "nous", token_url="/nous/token")
    service.access.clear()
    assert chat(tmp_path) == "hello"


def test_openrouters_login_ends_in_a_key(service, tmp_path):
    configure(tmp_path, service, "openrouter", authorize_url="/openrouter/auth", token_url="/openrouter/keys")
    assert log_in(tmp_path, provider="openrouter")[0] == 0
    assert {saved(tmp_path, "openrouter")["key"]} == service.access
    assert chat(tmp_path) == "hello"
