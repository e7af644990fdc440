"""TLS, HTTP/2, client certificates and proxies, with curl, OpenSSL, the OpenAI SDK, python-h2 and nginx."""

import contextlib
import json
import os
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import h2.connection
import h2.events
import httpx
import openai
import pytest
from harness.browser import chromium, press
from harness.plugins import config, says
from harness.processes import eventually, free_port, run, running, serving
from harness.provider import Reply
from harness.strict import STRICT
from playwright.sync_api import expect
from websockets.sync.client import connect

HELLO = {"model": "auto", "messages": [{"role": "user", "content": "hi"}]}
TLS = {"cert": "server.pem", "key": "server.key"}
NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


def authority(home, name):
    run(f"openssl req -x509 {NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.pem".split(), home)


def issue(home, name, by="ca", key=NEW_KEY):
    command = f"openssl req -x509 {key} -subj /CN={name} -CA {by}.pem -CAkey {by}.key -keyout {name}.key"
    extensions = "-addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1"
    run(f"{command} -out {name}.pem {extensions}".split(), home)


def trusting(home, certificate=None):
    context = ssl.create_default_context(cafile=home / "ca.pem")
    if certificate:
        context.load_cert_chain(home / f"{certificate}.pem", home / f"{certificate}.key")
    return context


@pytest.fixture
def home(tmp_path):
    authority(tmp_path, "ca")
    issue(tmp_path, "server")
    return tmp_path


@contextlib.contextmanager
def secure(mock, home, server=None, **more):
    with serving(home, config(mock, server={"tls": TLS, **(server or {})}, **more)) as waypost:
        waypost.https = waypost.url.replace("http:", "https:")
        waypost.address = ("127.0.0.1", int(waypost.url.rpartition(":")[2]))
        yield waypost


def slow_stream(pieces, pause):
    chunks = [{"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    reply = Reply.events(chunks, end="data: [DONE]\n\n")
    reply.pause = pause
    return reply


class Http2:
    """A client that reads only when it is told to, and never opens its flow-control windows."""

    def __init__(self, waypost):
        context = trusting(waypost.home)
        context.set_alpn_protocols(["h2"])
        self.socket = context.wrap_socket(socket.create_connection(waypost.address, 20), server_hostname="127.0.0.1")
        self.state = h2.connection.H2Connection()
        self.state.initiate_connection()

    def chat(self, **body):
        stream = self.state.get_next_available_stream_id()
        head = {":method": "POST", ":scheme": "https", ":authority": "localhost", ":path": "/v1/chat/completions"}
        self.state.send_headers(stream, list(head.items()))
        self.state.send_data(stream, json.dumps({**HELLO, **body}).encode(), end_stream=True)
        self.socket.sendall(self.state.data_to_send())
        return stream

    def wait_for(self, kind, count=1):
        found = []
        while len(found) < count:
            data = self.socket.recv(65536)
            assert data, "the server closed the connection"
            found += [event for event in self.state.receive_data(data) if isinstance(event, kind)]
            self.socket.sendall(self.state.data_to_send())
        return found


def outcomes(waypost):
    listed = httpx.get(f"{waypost.https}/admin/requests", verify=trusting(waypost.home)).json()["requests"]
    return [request["outcome"] for request in listed]


@pytest.mark.parametrize(("flags", "version"), [("--http2", "2"), ("--http1.1", "1.1"), ("--tls-max 1.2", "2")])
def test_curl_sends_and_gets_a_large_body(mock, home, flags, version):
    text = "long " * 600_000
    mock.script(a=says(text))
    (home / "body").write_text(json.dumps({**HELLO, "messages": [{"role": "user", "content": text}]}))
    with secure(mock, home) as waypost:
        command = f"curl -sS {flags} --cacert ca.pem --json @body -o reply -w %{{http_version}}"
        assert run([*command.split(), f"{waypost.https}/chat/completions"], home) == version
        assert f"is serving {waypost.https}/v1" in waypost.log()
    assert json.loads((home / "reply").read_text())["choices"][0]["message"]["content"] == text
    assert mock.calls[0].body["messages"][0]["content"] == text


def test_the_sdk_streams_side_by_side_on_one_connection(mock, home):
    mock.script(a=slow_stream("abcde", 0.2))
    with secure(mock, home) as waypost, httpx.Client(http2=True, verify=trusting(home)) as http:
        client = openai.OpenAI(base_url=f"{waypost.https}/v1", api_key="unused", http_client=http)

        def ask(_):
            stream = client.chat.completions.create(**HELLO, stream=True)
            text = "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)
            return text, stream.response.http_version, id(stream.response.extensions["network_stream"])

        first = ask(0)
        assert first[:2] == ("abcde", "HTTP/2")
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(ask, range(8))) == {first}


def test_a_websocket_works_over_tls(mock, home):
    mock.script(a=STRICT["openai-chat"]())
    with secure(mock, home) as waypost:
        url = f"{waypost.https.replace('https', 'wss')}/v1/responses"
        with connect(url, ssl=trusting(home)) as websocket:
            websocket.send(json.dumps({"type": "response.create", "model": "auto", "input": "hi"}))
            assert any(json.loads(event)["type"] == "response.completed" for event in websocket)


def test_chromium_uses_the_console_over_http2(mock, home):
    mock.script(a=slow_stream("abc", 0.1))
    with secure(mock, home) as waypost, chromium() as browser:
        page = browser.new_page(ignore_https_errors=True)
        page.goto(f"{waypost.https}/ui#playground")
        press(page, "Send")
        expect(page.locator("#answer")).to_have_text("abc")
        assert page.evaluate("performance.getEntriesByType('navigation')[0].nextHopProtocol") == "h2"


def test_both_sides_can_have_an_intermediate_certificate(mock, home):
    command = f"openssl req -x509 {NEW_KEY} -subj /CN=middle -CA ca.pem -CAkey ca.key"
    run(f"{command} -keyout middle.key -out middle.pem".split(), home)
    for name in ("server", "ana"):
        issue(home, name, by="middle")
        with open(home / f"{name}.pem", "a") as chain:
            chain.write((home / "middle.pem").read_text())
    with secure(mock, home, {"tls": {**TLS, "client_ca": "ca.pem"}}) as waypost:
        assert httpx.get(f"{waypost.https}/v1/models", verify=trusting(home, "ana")).status_code == 200


def test_plain_http_gets_only_probes_and_http2_keeps_the_host_check(mock, home):
    with secure(mock, home) as waypost, httpx.Client(http2=True, verify=trusting(home)) as http:
        refused = httpx.get(f"{waypost.url}/admin/keys")
        assert (refused.status_code, refused.json()["error"]["code"]) == (400, "https_required")
        listen = {"WAYPOST_HOME": str(home), "WAYPOST__SERVER__LISTEN": waypost.url.removeprefix("http://")}
        assert "is healthy" in run([os.environ["WAYPOST_BINARY"], "ping"], home, **listen)
        assert http.get(f"{waypost.https}/admin/keys", headers={"origin": waypost.https}).status_code == 200
        rebound = http.get(f"{waypost.https}/admin/keys", headers={"host": "rebound.example"})
        assert (rebound.http_version, rebound.json()["error"]["code"]) == ("HTTP/2", "host_not_allowed")


def test_a_renewed_certificate_is_served_and_a_broken_one_is_not(mock, home):
    def served_name():
        plain = socket.create_connection(waypost.address)
        with trusting(home).wrap_socket(plain, server_hostname="127.0.0.1") as connection:
            return connection.getpeercert()["subject"][0][0][1]

    issue(home, "renewed", key="-newkey rsa:2048 -nodes")
    with secure(mock, home) as waypost, httpx.Client(http2=True, verify=trusting(home)) as http:
        before = http.get(f"{waypost.https}/v1/models").extensions["network_stream"]
        (home / "renewed.pem").rename(home / "server.pem")
        eventually("the mismatch", lambda: "is not the key of the first certificate" in waypost.log())
        assert served_name() == "server"
        (home / "renewed.key").rename(home / "server.key")
        eventually("the new certificate", lambda: served_name() == "renewed")
        assert http.get(f"{waypost.https}/v1/models").extensions["network_stream"] is before

        (home / "config.yaml").write_text(json.dumps(config(mock)))
        eventually("the refusal", lambda: "only a restart turns TLS off" in waypost.log())
        assert httpx.get(f"{waypost.url}/v1/models").status_code == 400


def test_clients_need_a_certificate_that_is_not_revoked(mock, home):
    def openssl_ca(arguments):
        run(f"openssl ca -config ca.cnf -cert ca.pem -keyfile ca.key {arguments}".split(), home)

    def get(certificate, path="/v1/models"):
        return httpx.get(waypost.https + path, verify=trusting(home, certificate))

    authority(home, "other")
    for name, by in {"ana": "ca", "bo": "ca", "stranger": "other"}.items():
        issue(home, name, by)
    settings = "database=index\ncrlnumber=number\ndefault_md=sha256\ndefault_crl_days=1"
    for name, text in {"ca.cnf": f"[ca]\ndefault_ca=it\n[it]\n{settings}\n", "index": "", "number": "01"}.items():
        (home / name).write_text(text)
    openssl_ca("-gencrl -out crl.pem")

    server = {"tls": {**TLS, "client_ca": "ca.pem", "client_crl": "crl.pem"}}
    with secure(mock, home, server) as waypost, httpx.Client(http2=True, verify=trusting(home, "ana")) as ana:
        assert ana.get(f"{waypost.https}/v1/models").status_code == 200
        assert get(None).json()["error"]["code"] == "client_certificate_required"
        assert get(None, "/readyz").status_code == 200
        with pytest.raises(httpx.TransportError):
            get("stranger")
        eventually("the reason", lambda: "a TLS handshake failed" in waypost.log())

        openssl_ca("-revoke ana.pem")
        openssl_ca("-gencrl -out crl.pem")
        eventually("the open connection refused", lambda: ana.get(f"{waypost.https}/v1/models").status_code == 403)
        with pytest.raises(httpx.TransportError):
            get("ana")
        assert get("bo").status_code == 200


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({"tls": {"cert": "server.pem"}}, "needs both `cert` and `key`"),
        ({"tls": True}, "expected a map"),
        ({"tls": {**TLS, "cert": "missing.pem"}}, "missing.pem does not exist"),
        ({"tls": {**TLS, "cert": "server.key"}}, "holds no whole PEM certificate"),
        ({"tls": {**TLS, "key": "server.pem"}}, "holds no PEM private key"),
        ({"tls": {**TLS, "key": "ca.key"}}, "is not the key of the first certificate"),
        ({"tls": {**TLS, "key": "${INLINE}"}}, "not its contents"),
        ({"tls": {**TLS, "client_ca": ""}}, "is empty"),
        ({"tls": {**TLS, "client_crl": "ca.pem"}}, "no effect without `client_ca`"),
        ({"trusted_proxies": ["nginx"]}, "expected addresses or ranges"),
    ],
)
def test_check_names_what_is_wrong_and_never_quotes_the_key(home, server, message):
    (home / "config.yaml").write_text(json.dumps({"server": server}))
    key = (home / "server.key").read_text()
    env = {"WAYPOST_HOME": str(home), "INLINE": key}
    done = subprocess.run([os.environ["WAYPOST_BINARY"], "check"], env=env, capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr, done.stderr
    assert key.splitlines()[1] not in done.stdout + done.stderr


@pytest.mark.parametrize("stream", [True, False])
def test_a_stream_that_is_never_read_is_cancelled(mock, home, stream):
    mock.script(a=slow_stream(["x" * 10_000] * 100, 0) if stream else says("x" * 1_000_000))
    with secure(mock, home, routing={"idle_timeout": "1s"}) as waypost:
        client = Http2(waypost)
        stalled = client.chat(stream=stream)
        assert client.wait_for(h2.events.StreamReset)[0].stream_id == stalled
        assert eventually("its record", lambda: outcomes(waypost), 10) == ["cancelled" if stream else "ok"]


def test_streams_count_against_the_limit_and_end_with_their_connection(mock, home):
    mock.script(a=slow_stream("x" * 300, 0.1))
    with secure(mock, home, {"max_connections": 3}) as waypost:
        client = Http2(waypost)
        for _ in range(5):
            client.chat(stream=True)
        heads = client.wait_for(h2.events.ResponseReceived, 5)
        assert sorted(dict(head.headers)[b":status"] for head in heads) == [b"200"] * 3 + [b"503"] * 2
        client.socket.close()
        eventually("the calls cancelled", lambda: outcomes(waypost) == ["cancelled"] * 3, 10)


def test_a_shutdown_finishes_streams_and_does_not_wait_for_idle_clients(mock, home):
    mock.script(a=slow_stream("abcde", 0.3))
    with secure(mock, home) as waypost, httpx.Client(http2=True, verify=trusting(home)) as idle:
        idle.get(f"{waypost.https}/v1/models")
        command = ["curl", "-sSN", "--cacert", "ca.pem", "--json", json.dumps({**HELLO, "stream": True})]
        with subprocess.Popen([*command, f"{waypost.https}/v1/chat/completions"], cwd=home, stdout=-1) as curl:
            curl.stdout.readline()
            began = time.monotonic()
            waypost.process.terminate()
            assert curl.stdout.read().endswith(b"data: [DONE]\n\n")
        assert waypost.process.wait() == 0 and time.monotonic() - began < 15


@pytest.mark.parametrize(
    ("trusted", "directive", "logged"),
    [
        ([], "proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;", "0.0.0.0"),
        (["127.0.0.1"], "", "0.0.0.0"),
        (["127.0.0.1"], "proxy_set_header X-Forwarded-For 192.0.2.7;", "192.0.2.7"),
    ],
)
def test_a_request_through_nginx_is_not_the_operator(mock, tmp_path, trusted, directive, logged):
    mock.script(a=says("Hello."))
    port = free_port()
    with serving(tmp_path, config(mock, server={"trusted_proxies": trusted})) as waypost:
        folders = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        site = f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {waypost.url}; {directive} }} }}"
        main = "daemon off; master_process off; pid nginx.pid; events {}"
        (tmp_path / "nginx.conf").write_text(f"{main} http {{ access_log off; {folders} {site} }}")
        with running(["/usr/sbin/nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"], tmp_path):
            eventually("nginx", lambda: socket.create_connection(("127.0.0.1", port)).close() is None)
            assert httpx.get(f"http://127.0.0.1:{port}/admin/keys").status_code == 403
            assert httpx.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=HELLO).status_code == 200
        eventually("the client's address", lambda: any(logged in it for it in waypost.log().split("refused")[1:]))
        assert httpx.get(f"{waypost.url}/admin/keys").status_code == (403 if trusted else 200)
