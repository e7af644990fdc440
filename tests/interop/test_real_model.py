"""The official SDKs get answers from DistilGPT2 on a real Ollama, through a chain whose first target is dead."""

import contextlib
import json
import os
import signal
import urllib.request
from pathlib import Path

import openai
import pytest
from harness.processes import TOOLS, eventually, free_port, run, running, serving

OPENING = "The President of the United"
REQUEST = {"model": "auto", "messages": [{"role": "user", "content": OPENING}], "max_tokens": 12, "temperature": 0}

# A base model only continues text, so the template concatenates the turns. That also makes prefill work.
TEMPLATE = "{{ range .Messages }}{{ .Content }}{{ end }}"


@contextlib.contextmanager
def model_server(home):
    host = f"127.0.0.1:{free_port()}"
    variables = {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "512"}
    (home / "Modelfile").write_text(f'FROM {TOOLS}/distilgpt2.gguf\nPARAMETER num_thread 1\nTEMPLATE "{TEMPLATE}"\n')
    with running(["ollama", "serve"], home, **variables) as process:
        eventually("Ollama ready", lambda: urllib.request.urlopen(f"http://{host}", timeout=5).read())
        run(["ollama", "create", "tiny"], home, **variables)
        yield host, process


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with model_server(tmp_path_factory.mktemp("ollama")) as (host, _):
        yield host


@pytest.fixture
def waypost(ollama, tmp_path):
    config = {
        "model": {"provider": "dead", "default": "anything"},
        "providers": {"dead": {"base_url": f"http://127.0.0.1:{free_port()}/v1"}},
        "fallback_providers": [{"provider": "ollama", "model": "tiny"}],
    }
    with serving(tmp_path, config, OLLAMA_HOST=ollama) as waypost:
        yield waypost


def client_of(waypost):
    return openai.OpenAI(base_url=f"{waypost.url}/v1", api_key="unused", max_retries=0)


def route(response):
    return [response.headers[f"x-waypost-{name}"] for name in ("provider", "model", "source", "attempts")]


def test_python_sdk_whole(waypost):
    response = client_of(waypost).chat.completions.with_raw_response.create(**REQUEST)
    assert route(response) == ["ollama", "tiny", "config", "2"]
    assert "States" in response.parse().choices[0].message.content
    assert response.parse().usage.completion_tokens > 0


def test_python_sdk_streamed(waypost):
    response = client_of(waypost).chat.completions.with_raw_response.create(**REQUEST, stream=True)
    assert route(response) == ["ollama", "tiny", "config", "2"]
    choices = [chunk.choices[0] for chunk in response.parse()]
    assert "States" in "".join(choice.delta.content or "" for choice in choices)
    assert len(choices) > 3 and choices[-1].finish_reason


def test_node_sdk(waypost, tmp_path):
    script = Path(__file__).with_name("node_client.mjs")
    got = json.loads(run(["node", script, TOOLS, f"{waypost.url}/v1", OPENING], tmp_path))
    assert "States" in got["whole"] and "States" in got["streamed"]
    assert (got["provider"], got["refusal"]) == ("ollama", "BadRequestError")


def test_completions_and_embeddings(waypost):
    client = client_of(waypost)
    assert client.completions.create(model="auto", prompt=OPENING, max_tokens=8).choices[0].text
    assert len(client.embeddings.create(model="ollama:tiny", input="hello").data[0].embedding) == 768
    with pytest.raises(openai.InternalServerError):
        client.embeddings.create(model="dead:embedder", input="hello")


def test_a_running_server_is_found_with_no_config(ollama, tmp_path):
    with serving(tmp_path, {}, OLLAMA_HOST=ollama) as waypost:
        client = client_of(waypost)
        assert "ollama:tiny:latest" in [model.id for model in client.models.list()]
        response = client.chat.completions.with_raw_response.create(**REQUEST)
        assert route(response) == ["ollama", "tiny:latest", "default", "1"]
        assert "States" in response.parse().choices[0].message.content


def kill_with_its_children(process):
    children = [
        pid for tasks in Path(f"/proc/{process.pid}/task").glob("*/children") for pid in tasks.read_text().split()
    ]
    for pid in [process.pid, *map(int, children)]:
        os.kill(pid, signal.SIGKILL)


def test_a_second_server_finishes_the_answer_of_one_that_is_killed(ollama, tmp_path_factory):
    request = {
        **REQUEST,
        "messages": [{"role": "user", "content": "In 1969, the first people to land on the Moon"}],
        "max_tokens": 60,
    }
    with model_server(tmp_path_factory.mktemp("doomed")) as (doomed, process):
        hosts = {"doomed": doomed, "spare": ollama}
        config = {
            "model": {"provider": "doomed", "default": "tiny"},
            "providers": {
                name: {"base_url": f"http://{host}/v1", "supports_prefill": True} for name, host in hosts.items()
            },
            "fallback_providers": [{"provider": "spare", "model": "tiny"}],
            "routing": {"resume": True},
        }
        with serving(tmp_path_factory.mktemp("resume"), config) as waypost:
            create = client_of(waypost).chat.completions.create
            unbroken = create(**request).choices[0].message.content
            choices = []
            for chunk in create(**request, stream=True):
                choices += chunk.choices
                if len(choices) == 10:
                    kill_with_its_children(process)
            attempts = waypost.call("GET", "/admin/requests")["requests"][0]["trail"]

    assert [(it["provider"], it["outcome"]) for it in attempts] == [("doomed", "broken"), ("spare", "ok")]
    assert [bool(choice.finish_reason) for choice in choices] == [False] * (len(choices) - 1) + [True]
    # The same model at temperature 0 goes on as the first would have, so a doubled or lost word would show.
    assert "".join(choice.delta.content or "" for choice in choices)[:150] == unbroken[:150]
