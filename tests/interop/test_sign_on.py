"""Sign-on against a real OpenID provider, on two replicas that share only a database."""

import contextlib
import re
from pathlib import Path
from types import SimpleNamespace

import openai
import pytest
import requests
from harness.processes import TOOLS, eventually, free_port, running, serving
from harness.strict import STRICT

AUDIENCE = "https://waypost.example/"
CONSOLE = {"x-waypost-console": "1"}


@pytest.fixture
def site(mock, tmp_path):
    mock.script(lab=STRICT["openai-chat"]())
    port, redirect = free_port(), "http://127.0.0.1:1/auth/callback"
    issuer = f"http://127.0.0.1:{port}"
    oidc = {"issuer": issuer, "audience": AUDIENCE, "roles": {"admin": ["platform"], "viewer": ["finance"]}}
    oidc |= {"client_id": "console", "client_secret": "a secret: with+marks%", "redirect_url": redirect}
    config = {
        "model": {"provider": "lab", "default": "m"},
        "providers": {"lab": {"base_url": f"{mock.url}/lab/v1"}},
        "teams": {"search": {}},
        "server": {"oidc": oidc},
        "store": {"database_url": f"sqlite:{tmp_path}/shared.db"},
    }
    command = ["node", Path(__file__).with_name("oidc_server.mjs"), str(port), redirect]
    with contextlib.ExitStack() as stack:
        stack.enter_context(running(command, tmp_path, WAYPOST_TOOLS=str(TOOLS)))
        eventually("the issuer", lambda: requests.get(f"{issuer}/jwks", timeout=5).ok)
        homes = [tmp_path / name for name in "ab"]
        one, two = (stack.enter_context(serving(home.mkdir() or home, config)).url for home in homes)
        yield SimpleNamespace(issuer=issuer, redirect=redirect, one=one, two=two)


def sign_on(site, login):
    """Begins at one replica and comes back to the other, as behind a load balancer."""
    browser = requests.Session()

    def follow(response):
        while response.is_redirect and not response.next.url.startswith(site.redirect):
            response = browser.get(response.next.url, allow_redirects=False)
        return response

    page = follow(browser.get(f"{site.one}/auth/login", allow_redirects=False))
    for form in {"prompt": "login", "login": login, "password": "any"}, {"prompt": "consent"}:
        action = requests.compat.urljoin(page.url, re.search('action="([^"]+)"', page.text)[1])
        page = follow(browser.post(action, form, allow_redirects=False))
    back = page.next.url.replace(site.redirect, f"{site.two}/auth/callback")
    return browser, browser.get(back, allow_redirects=False)


@pytest.mark.parametrize(
    ("login", "role", "creates"),
    [("ana.platform", "admin", 201), ("bo.finance", "viewer", 403), ("cy.search", "member", 403)],
)
def test_a_person_signs_on_with_their_role_and_out_on_every_replica(site, login, role, creates):
    browser, done = sign_on(site, login)
    assert (done.status_code, done.headers.get("location")) == (303, "/ui"), done.text
    eventually("the session on the other replica", lambda: browser.get(f"{site.one}/admin/me").ok)
    me = browser.get(f"{site.one}/admin/me").json()
    assert (me["name"], me["role"]) == (login, role)
    assert browser.post(f"{site.two}/admin/keys", json={"name": "k"}, headers=CONSOLE).status_code == creates

    stolen = {"waypost_session": browser.cookies["waypost_session"]}
    assert browser.post(f"{site.two}/auth/logout", headers=CONSOLE).status_code == 204
    eventually("its end", lambda: requests.get(f"{site.one}/admin/me", cookies=stolen, timeout=5).status_code == 401)


def test_a_person_with_no_team_and_no_role_gets_no_session(site):
    browser, done = sign_on(site, "di.staff")
    assert done.status_code == 403 and "waypost_session" not in browser.cookies


def test_a_services_access_token_is_an_sdks_key(site):
    def ask(resource):
        form = {"grant_type": "client_credentials", "resource": resource}
        token = requests.post(f"{site.issuer}/token", form, auth=("indexer", "indexer"), timeout=5).json()[
            "access_token"
        ]
        client = openai.OpenAI(base_url=f"{site.one}/v1", api_key=token)
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
        return requests.get(f"{site.one}/admin/requests", headers={"x-api-key": token}, timeout=5).json()["requests"]

    assert [(it["team"], it["user"], it["outcome"]) for it in ask(AUDIENCE)] == [("search", "indexer", "ok")]
    with pytest.raises(openai.AuthenticationError, match="another service"):
        ask("https://other.example/")
