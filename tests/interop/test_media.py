"""Every media route, driven by the official OpenAI SDK through a chain whose first target is down."""

import base64
import email.policy
import json

import openai
import pytest
from harness import plugins
from harness.processes import eventually, serving
from harness.provider import Reply

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

# Binary data that includes the start of a multipart boundary.
FILE = bytes(range(256)) * 64 + b"\r\n--\r\n"
BASE64 = base64.b64encode(FILE).decode()
KEYS = {"operator": "key-of-the-operator", "thrifty": "key-of-the-thrifty", "narrow": "key-of-the-narrow"}


def form(call):
    head = f"content-type: {call.headers['content-type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + call.raw, policy=email.policy.HTTP).iter_parts()
    return [(part.get_param("name", header="content-disposition"), part.get_payload(decode=True)) for part in parts]


def studio(call):
    video = {"id": "job_7", "object": "video", "status": "queued", "seconds": "8"}
    match call.path.partition("/v1/")[2]:
        case "audio/speech":
            return Reply(FILE, headers={"content-type": "audio/wav"})
        case "audio/transcriptions" if ("response_format", b"srt") in form(call):
            return Reply(b"1\nheard\n", headers={"content-type": "text/plain"})
        case "audio/transcriptions" if ("stream", b"true") in form(call):
            return Reply.events([{"type": "transcript.text.delta", "delta": "he"}, {"type": "transcript.text.done"}])
        case "audio/transcriptions" | "audio/translations":
            return Reply.json({"text": "heard", "usage": {"type": "duration", "seconds": 3}})
        case "images/generations" | "images/edits":
            return Reply.json({"data": [{"b64_json": BASE64}] * 2, "usage": {"input_tokens": 5, "output_tokens": 9}})
        case "videos":
            return Reply.json(video)
        case "videos/job_7":
            return Reply.json(video | {"status": "completed"})
        case "videos/job_7/content?variant=thumbnail":
            return Reply(FILE, headers={"content-type": "image/webp"})
    return Reply.error(404, "No such thing.")


@pytest.fixture
def config(mock):
    mock.script(a=Reply.error(503, "down"), b=studio)
    config = plugins.config(mock, routes={"both": ["a:ma", "b:mb"]}, fallback_providers=["b:mb"])
    config["providers"]["b"] |= {"api_keys": ["first-key", "second-key"], "cost": {"unit": 0.01}}
    config["providers"]["fal"] = {"base_url": f"{mock.url}/fal", "api_key": "id:secret-of-fal"}
    keys = {name: {"key": KEYS[name]} for name in ["thrifty", "narrow"]}
    keys["thrifty"]["budget"], keys["narrow"]["models"] = {"usd": 0.1, "per": "day"}, ["a:ma"]
    return config | {"server": {"admin_key": KEYS["operator"]}, "keys": keys}


@pytest.fixture
def waypost(config, tmp_path):
    with serving(tmp_path, config) as waypost:
        yield waypost


def sdk(waypost, caller="operator"):
    return openai.OpenAI(base_url=f"{waypost.url}/v1", api_key=KEYS[caller], max_retries=0)


def test_every_route_falls_back_and_is_priced_in_the_ledger(waypost, mock):
    client = sdk(waypost).with_raw_response

    def fell_back(response):
        assert [response.headers[f"x-waypost-{name}"] for name in ["provider", "attempts"]] == ["b", "2"]
        return response.parse()

    speech = client.audio.speech.create(model="both", voice="alloy", input="héllo")
    assert (fell_back(speech).content, speech.headers["content-type"]) == (FILE, "audio/wav")
    assert mock.calls[-1].body == {"model": "mb", "voice": "alloy", "input": "héllo"}

    asked = {"model": "both", "file": ("a.wav", FILE)}
    assert fell_back(client.audio.transcriptions.create(**asked, timestamp_granularities=["word"])).text == "heard"
    assert form(mock.calls[-1]) == [("model", b"mb"), ("timestamp_granularities[]", b"word"), ("file", FILE)]
    assert fell_back(client.audio.translations.create(**asked)).text == "heard"

    assert fell_back(client.images.generate(model="both", prompt="a cat", n=2)).data[1].b64_json == BASE64
    images = [("a.png", FILE), ("b.png", b"second")]
    assert len(fell_back(client.images.edit(model="both", prompt="a hat", image=images)).data) == 2
    assert form(mock.calls[-1])[-2:] == [("image[]", FILE), ("image[]", b"second")]

    video = fell_back(client.videos.create(model="both", prompt="a cat", seconds="8"))
    status = client.videos.retrieve(video.id).parse()
    assert (status.id, status.status) == (video.id, "completed")
    assert client.videos.download_content(video.id, variant="thumbnail").parse().content == FILE
    assert mock.called() == ["a", "b"] * 6 + ["b", "b"]

    def ledger():
        entries = waypost.call("GET", "/admin/requests", headers={"x-api-key": KEYS["operator"]})["requests"]
        return len(entries) == 8 and {entry["api"]: round(entry["cost_usd"] * 100) for entry in entries}

    cents = {"speech": 5, "transcription": 3, "translation": 3, "image": 2, "image_edit": 2, "video": 8}
    assert eventually("the ledger", ledger, 10) == cents | {"video_status": 0, "video_content": 0}


def test_a_transcript_may_be_plain_text_or_events(waypost):
    create, asked = sdk(waypost).audio.transcriptions.create, {"model": "b:mb", "file": ("a.wav", FILE)}
    assert create(**asked, response_format="srt") == "1\nheard\n"
    assert [event.type for event in create(**asked, stream=True)] == ["transcript.text.delta", "transcript.text.done"]


def test_a_video_is_its_callers_and_stays_with_its_key_across_a_restart(config, mock, tmp_path):
    config["credential_pool_strategies"] = {"b": "round_robin"}
    with serving(tmp_path, config) as waypost:
        sdk(waypost).images.generate(model="b:mb", prompt="takes the first key's turn")
        video = sdk(waypost).videos.create(model="both", prompt="a cat")
    mock.script(a=studio, b=studio)
    with serving(tmp_path, config) as waypost:
        assert [sdk(waypost).videos.retrieve(video.id).status for _ in range(2)] == ["completed"] * 2
        with pytest.raises(openai.NotFoundError, match="no such video"):
            sdk(waypost, "thrifty").videos.retrieve(video.id)
        with pytest.raises(openai.NotFoundError, match="No such thing"):
            sdk(waypost).videos.download_content(video.id)
        mock.answers["b"] = Reply(b"{}", 429, {"retry-after": "600"})
        with pytest.raises(openai.RateLimitError):
            sdk(waypost).videos.retrieve(video.id)
    assert [(call.provider, call.headers["authorization"]) for call in mock.calls] == [("b", "Bearer second-key")] * 4


def test_a_keys_models_and_budget_hold_and_a_paid_video_can_still_be_fetched(waypost, mock):
    with pytest.raises(openai.PermissionDeniedError):
        sdk(waypost, "narrow").audio.transcriptions.create(model="b:mb", file=("a.wav", FILE))
    assert mock.calls == []
    thrifty = sdk(waypost, "thrifty")
    videos = [thrifty.videos.create(model="b:mb", prompt="a cat", seconds=seconds) for seconds in ["8", "1"]]
    with pytest.raises(openai.APIStatusError, match="spent its budget"):
        thrifty.images.generate(model="b:mb", prompt="a cat")
    assert thrifty.videos.retrieve(videos[0].id).status == "completed" and len(mock.calls) == 3


def test_only_a_chain_that_is_meant_for_media_is_followed(config, mock, tmp_path):
    config["auxiliary"] = {"image_gen": {"provider": "a", "model": "ma", "fallback_chain": ["b:mb"]}}
    config["providers"]["b"]["quirks"] = {"drop_fields_by_model": {"voiced": ["voice"]}}
    config["routes"]["voice"] = ["a:ma", {"provider": "b", "model": "voiced", "extra_body": {"voice": "tara"}}]
    with serving(tmp_path, config) as waypost:
        client, said = sdk(waypost), {"voice": "alloy", "input": "hi"}
        with pytest.raises(openai.InternalServerError):
            client.audio.speech.create(model="a:ma", **said)
        with pytest.raises(openai.BadRequestError, match="needs a `model`"):
            client.videos.create(prompt="a cat")
        assert mock.called() == ["a"]
        assert client.images.generate(prompt="a cat").data
        assert client.audio.speech.create(model="a:ma", **said, extra_body={"models": ["b:mb"]}).content == FILE
        spoken = client.audio.speech.with_raw_response.create(model="voice", **said)
        assert (spoken.headers["x-waypost-changed"], mock.calls[-1].body["voice"]) == ("dropped:voice", "tara")


def test_fal_draws_and_edits_in_its_own_terms(waypost, mock):
    def fal(call):
        assert call.headers["authorization"] == "Key id:secret-of-fal"
        url = f"data:image/png;base64,{BASE64}" if call.body["sync_mode"] else "https://cdn.example/1.png"
        return Reply.json({"images": [{"url": url}] * call.body["num_images"], "seed": 1})

    mock.answers["fal"], images = fal, sdk(waypost).images
    asked = {"model": "a:ma", "prompt": "a cat", "extra_body": {"models": ["fal:fal-ai/flux/dev"], "seed": 7}}
    drawn = images.with_raw_response.generate(**asked, n=2, size="1024x1536", quality="high")
    assert [image.b64_json for image in drawn.parse().data] == [BASE64] * 2
    assert (mock.calls[-1].path, drawn.headers["x-waypost-changed"]) == ("/fal/fal-ai/flux/dev", "dropped:quality")
    size = {"width": 1024, "height": 1536}
    assert mock.calls[-1].body == {"prompt": "a cat", "seed": 7, "image_size": size, "num_images": 2, "sync_mode": True}

    edit = {"model": "fal:fal-ai/flux-2/edit", "prompt": "a hat", "image": ("a.webp", FILE, "image/webp")}
    assert images.edit(**edit, response_format="url").data[0].url == "https://cdn.example/1.png"
    assert mock.calls[-1].body["image_urls"] == [f"data:image/webp;base64,{BASE64}"]
    for change, why in [({"mask": ("m.png", FILE)}, "masks"), ({"model": "fal:fal-ai/../keys"}, "names such as")]:
        with pytest.raises(openai.BadRequestError, match=why):
            images.edit(**edit | change)

    mock.answers["fal"] = Reply.json({"detail": "No user for id:secret-of-fal"}, 401)
    with pytest.raises(openai.InternalServerError, match=r"No user for \[redacted\]"):
        images.edit(**edit)


def test_bad_input_is_refused_before_any_call(waypost, mock):
    for path, content_type, body, words in [
        ("audio/transcriptions", "multipart/form-data", {}, "invalid_form"),
        ("audio/transcriptions", "multipart/form-data; boundary=b", {}, "invalid_form"),
        ("audio/speech", "application/json", {"model": "both"}, "`input` is required"),
        ("videos", "application/json", {"model": "both", "prompt": "p", "seconds": "long"}, "`seconds` must be"),
    ]:
        headers = {"x-api-key": KEYS["operator"], "content-type": content_type}
        assert words in json.dumps(plugins.post(waypost, f"/v1/{path}", body, headers))
    assert mock.calls == []
