"""A real cross-encoder on llama.cpp's server ranks documents, through a route whose first target is dead."""

import urllib.request

from harness.processes import TOOLS, eventually, free_port, running, serving

DOCUMENTS = [
    "Bread is made from flour, water and yeast.",
    "Berlin is known for its museums and its night life.",
    "Berlin has a population of about 3.7 million people.",
]


def test_the_document_that_answers_the_query_comes_first(tmp_path):
    port, model = free_port(), TOOLS / "reranker.gguf"
    config = {
        "providers": {
            "dead": {"base_url": f"http://127.0.0.1:{free_port()}/v1"},
            "llamacpp": {"base_url": f"http://127.0.0.1:{port}/v1"},
        },
        "routes": {"ranker": [{"provider": "dead", "model": "other"}, {"provider": "llamacpp", "model": "minilm"}]},
    }
    command = [TOOLS / "llama/bin/llama-server", "--model", model, "--reranking", "--threads", "1", "--port", str(port)]
    with running(command, tmp_path), serving(tmp_path, config) as waypost:
        eventually(
            "the model loaded", lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).read()
        )
        request = {"model": "ranker", "query": "How many people live in Berlin?", "documents": DOCUMENTS}
        ranked = waypost.call("POST", "/v1/rerank", {**request, "top_n": 2, "return_documents": True})
        entry = eventually("its ledger entry", lambda: waypost.call("GET", "/admin/requests")["requests"])[0]
    assert [(it["index"], it["document"]["text"]) for it in ranked["results"]] == [(2, DOCUMENTS[2]), (1, DOCUMENTS[1])]
    assert (entry["api"], entry["provider"]) == ("rerank", "llamacpp")
    assert ranked["usage"]["total_tokens"] > 0
