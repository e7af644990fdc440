"""`waypost mcp login`, against the official Python SDK's login service."""

import json
import os
import socket
import subprocess
import sys
import time
from urllib.request import urlopen

import pytest
from harness.plugins import cli
from harness.processes import QUIET, eventually, free_port, running

# It approves every login. A token lasts two seconds, and a refresh token works once.
SERVER = """
import secrets, sys, time
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

transport, port, known = sys.argv[1], int(sys.argv[2]), {}

class Logins:
    async def register_client(self, client):
        assert client.client_name == "Waypost"
        known[client.client_id] = client
    async def get_client(self, client_id):
        return known.get(client_id)
    async def authorize(self, client, asked):
        code = secrets.token_hex()
        known[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 60, client_id=client.client_id,
            **asked.model_dump(include={"code_challenge", "redirect_uri", "redirect_uri_provided_explicitly"}))
        return construct_redirect_uri(str(asked.redirect_uri), code=code, state=asked.state)
    async def load_authorization_code(self, client, code):
        return known.pop(code, None)
    load_refresh_token = load_authorization_code
    async def exchange_authorization_code(self, client, *_):
        access, refresh, own = secrets.token_hex(), secrets.token_hex(), {"client_id": client.client_id, "scopes": []}
        known[access] = AccessToken(token=access, expires_at=int(time.time()) + 3, **own)
        known[refresh] = RefreshToken(token=refresh, **own)
        return OAuthToken(access_token=access, expires_in=2, refresh_token=refresh)
    exchange_refresh_token = exchange_authorization_code
    async def load_access_token(self, token):
        return known.get(token)

url = f"http://127.0.0.1:{port}"
auth = AuthSettings(issuer_url=url, resource_server_url=url + sys.argv[3],
                    client_registration_options=ClientRegistrationOptions(enabled=True))
server = MCPServer("sums", auth_server_provider=Logins(), auth=auth)
@server.tool()
def add(a: int, b: int) -> int:
    return a + b
server.run(transport, port=port)
"""


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "/mcp"), ("sse", "/sse")])
def test_a_login_is_saved_and_renewed_and_stays_with_its_url(tmp_path, transport, path):
    port = free_port()

    def configure(host):
        server = {"url": f"http://{host}:{port}{path}", "auth": "oauth", "transport": transport}
        (tmp_path / "config.yaml").write_text(json.dumps({"mcp_servers": {"sums": server}}))

    def add():
        done = cli(tmp_path, "tools", "call", "mcp__sums__add", '{"a": 40, "b": 2}')
        return done.stdout + done.stderr

    configure("127.0.0.1")
    with running([sys.executable, "-c", SERVER, transport, str(port), path], tmp_path):
        eventually("the server", lambda: socket.create_connection(("127.0.0.1", port))).close()
        assert "waypost mcp login" in add()

        command, env = [os.environ["WAYPOST_BINARY"], "mcp", "login", "sums"], {**QUIET, "WAYPOST_HOME": str(tmp_path)}
        with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as login:
            page = next(line for line in login.stderr if "http" in line or "error" in line)
            assert b"close this page" in urlopen(page.strip()).read()
        assert login.returncode == 0
        [saved] = (tmp_path / "mcp-logins").glob("*.json")
        first = saved.read_text()
        assert saved.stat().st_mode & 0o777 == 0o600 and add() == "42\n"
        time.sleep(3)
        assert add() == "42\n" and saved.read_text() != first

        configure("localhost")
        assert "waypost mcp login" in add()
        configure("127.0.0.1")
        assert cli(tmp_path, "mcp", "logout", "sums").returncode == 0 and "waypost mcp login" in add()
