"""The entry point. It loads the plugin when Waypost sends `initialize`."""

import sys

from . import environment, loading, requirements
from .errors import describe, redact_printed_exceptions, with_summary
from .hermes import imports
from .hermes.context import HermesContext
from .host import Host, Registered
from .methods import Methods
from .rpc import Json, Peer


def main() -> None:
    peer, registered = Peer(), Registered()

    def initialize(init_params: Json) -> Json:
        host = Host(peer, registered, init_params)
        ctx = HermesContext(host)
        has_hermes = imports.install(host, ctx)
        environment.watch(peer)
        try:
            # A model provider plugin has no `register`: it registers itself on import.
            if not loading.register(loading.load(host, loading.module_name(host)), ctx) and registered.is_empty():
                raise with_summary(TypeError("the plugin has no `register(ctx)`, and registers nothing on import"))
        except ImportError as error:
            raise with_summary(error, f"{error}; {import_advice(host, error, has_hermes)}") from None
        requirements.check(host)
        if not init_params["log_prompts"]:
            redact_printed_exceptions()
        return registered.describe()

    peer.methods = {"initialize": initialize, **Methods(peer, registered).table()}
    peer.serve()


def import_advice(host: Host, error: ImportError, has_hermes: bool) -> str:
    package = (error.name or "").partition(".")[0]
    if error.__cause__:
        return f"the cause is {describe(error.__cause__)}"
    if package in imports.HERMES_PACKAGES and has_hermes:
        return "the plugin may be written for another version of hermes-agent than the one that is installed"
    if package in imports.HERMES_PACKAGES:
        cure = f"install hermes-agent for {sys.executable}, or run `waypost plugins venv {host.name} hermes-agent`"
        return f"{error.name} is a part of Hermes Agent; {cure}"
    if isinstance(error, ModuleNotFoundError) and package != "hermes_plugins":
        return f"install it for {sys.executable}, or run `waypost plugins venv {host.name} PACKAGE`"
    return "check the plugin's files, and the versions of its dependencies"
