"""Hermes Agent's platform plugins receive messages, and the agent answers on them."""

import re
import socket

from harness.plugins import cli, says
from harness.processes import serving
from test_plugins_hermes import with_hermes


def test_a_person_pairs_and_talks_through_the_irc_plugin(mock, tmp_path):
    mock.script(a=says("Hello @everyone"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        extra = {"server": "127.0.0.1", "port": server.getsockname()[1], "channel": "#room", "use_tls": False}
        settings = with_hermes(mock, {"platforms/irc": {}}, platforms={"irc": {"enabled": True, "extra": extra}})
        variables = {"IRC_SERVER": "127.0.0.1", "IRC_CHANNEL": "#room", "IRC_NICKNAME": "way", "IRC_USE_TLS": "false"}
        with serving(tmp_path, settings, IRC_PORT=str(extra["port"]), **variables), server.accept()[0] as connection:
            connection.settimeout(60)
            lines = connection.makefile(encoding="utf-8")

            def expect(pattern):
                return next(found for line in lines if (found := re.search(pattern, line)))

            def say(target, text):
                connection.sendall(f":ada!a@host PRIVMSG {target} :{text}\r\n".encode())

            expect("^USER")
            connection.sendall(b":server 001 way :Welcome\r\n")
            expect("^JOIN")
            say("way", "hello")
            code = expect(r"PRIVMSG ada :.*code is (\w{8})")[1]
            assert not mock.calls
            assert cli(tmp_path, "pairing", "approve", "irc", code, **variables).returncode == 0

            say("#room", "not for the bot")
            say("#room", "way: greet us")
            assert expect("PRIVMSG #room :(.*)")[1] == "Hello @\u200beveryone"
    assert [call.body["messages"][-1]["content"] for call in mock.calls] == ["greet us"]
