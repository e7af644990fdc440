"""A login service built on Authlib, and a model that takes only its tokens. A refresh token works once."""

import contextlib
import secrets
import threading
import time
from types import SimpleNamespace

from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2 import rfc6749, rfc7636, rfc8628
from flask import Flask, redirect, request
from werkzeug.serving import make_server

CLIENT_ID = "the-operators-own"
USER = SimpleNamespace(get_user_id=lambda: "ana")
PUBLIC = ["none"]


class Client(rfc6749.ClientMixin):
    def get_client_id(self):
        return CLIENT_ID

    def get_allowed_scope(self, scope):
        return scope

    def check_redirect_uri(self, redirect_uri):
        return redirect_uri.startswith("http://127.0.0.1:")

    def check_endpoint_auth_method(self, method, endpoint):
        return method == "none"

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return True


class Grant(SimpleNamespace):
    """An authorization code or a refresh token."""

    def get_redirect_uri(self):
        return self.redirect_uri

    def get_scope(self):
        return "inference"

    def check_client(self, client):
        return True


class Service:
    def __init__(self):
        self.url, self.life, self.delay = "", 3600, 0.0
        self.codes, self.devices, self.approved, self.access, self.refresh = {}, {}, {}, set(), set()
        self.refreshes, self.polls, self.refused = [], 0, 0
        # While it is set, every model call gets a 429 with this `Retry-After`.
        self.retry_after = None
        self.app = Flask(__name__)
        self.server = AuthorizationServer(self.app, lambda name: Client() if name == CLIENT_ID else None, self.save)
        self.server.register_token_generator("default", self.token)
        self.add_grants()
        self.add_routes()

    def token(self, **_):
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        return {"token_type": "Bearer", "access_token": access, "refresh_token": refresh, "expires_in": self.life}

    def save(self, token, _):
        self.access.add(token["access_token"])
        self.refresh.add(token["refresh_token"])

    def add_grants(service):
        class Code(rfc6749.AuthorizationCodeGrant):
            TOKEN_ENDPOINT_AUTH_METHODS = PUBLIC

            def save_authorization_code(self, code, request):
                service.codes[code] = Grant(code=code, **request.payload.data)

            def query_authorization_code(self, code, client):
                return service.codes.get(code)

            def delete_authorization_code(self, grant):
                del service.codes[grant.code]

            def authenticate_user(self, grant):
                return USER

        class Refresh(rfc6749.RefreshTokenGrant):
            TOKEN_ENDPOINT_AUTH_METHODS = PUBLIC

            def authenticate_refresh_token(self, token):
                service.refreshes.append(token)
                with contextlib.suppress(KeyError):
                    service.refresh.remove(token)
                    time.sleep(service.delay)
                    return Grant()

            def authenticate_user(self, grant):
                return USER

            def revoke_old_credential(self, grant):
                pass

        class Offer(rfc8628.DeviceAuthorizationEndpoint):
            INTERVAL = 1

            def get_verification_uri(self):
                return f"{service.url}/approve"

            def save_device_credential(self, client_id, scope, data):
                extra = {"client_id": client_id, "scope": scope, "expires_at": time.time() + 60}
                service.devices[data["device_code"]] = rfc8628.DeviceCredentialDict(**data, **extra)

        class Device(rfc8628.DeviceCodeGrant):
            def query_device_credential(self, device_code):
                service.polls += 1
                return service.devices.get(device_code)

            def query_user_grant(self, user_code):
                return (USER, service.approved[user_code]) if user_code in service.approved else None

            def should_slow_down(self, credential):
                return False

        service.server.register_grant(Code, [rfc7636.CodeChallenge()])
        service.server.register_grant(Refresh)
        service.server.register_grant(Device)
        service.server.register_endpoint(Offer)

    def add_routes(self):
        app, server = self.app, self.server
        app.post("/device", endpoint="device")(lambda: server.create_endpoint_response("device_authorization"))
        app.post("/token", endpoint="token")(server.create_token_response)

        @app.get("/authorize")
        def authorize():
            return server.create_authorization_response(grant_user=USER, grant=server.get_consent_grant(end_user=USER))

        @app.get("/approve")
        def approve():
            self.approved[request.args["user_code"]] = "deny" not in request.args
            return "done"

        @app.post("/v1/chat/completions")
        def chat():
            if request.headers.get("authorization", "").removeprefix("Bearer ") not in self.access:
                self.refused += 1
                return {"error": {"message": "the token has expired"}}, 401
            if self.retry_after:
                return {"error": {"message": "slow down"}}, 429, {"retry-after": self.retry_after}
            return {"choices": [{"message": {"role": "assistant", "content": "hello"}, "finish_reason": "stop"}]}

        # Two vendors' nonstandard flows, which Authlib does not implement.
        @app.post("/nous/token")
        def refresh_by_header():
            assert request.form["grant_type"] == "refresh_token" and "refresh_token" not in request.form
            self.refresh.remove(request.headers["x-nous-refresh-token"])
            self.save(token := self.token(), None)
            return token

        @app.get("/openrouter/auth")
        def offer_key():
            assert request.args["code_challenge_method"] == "S256" and "client_id" not in request.args
            self.codes["for-a-key"] = request.args["code_challenge"]
            return redirect(request.args["callback_url"] + "?code=for-a-key")

        @app.post("/openrouter/keys")
        def issue_key():
            challenge = rfc7636.create_s256_code_challenge(request.json["code_verifier"])
            assert self.codes.pop(request.json["code"]) == challenge
            self.access.add(key := secrets.token_urlsafe())
            return {"key": key}


@contextlib.contextmanager
def login_service():
    service = Service()
    server = make_server("127.0.0.1", 0, service.app, threaded=True)
    service.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield service
    finally:
        server.shutdown()
