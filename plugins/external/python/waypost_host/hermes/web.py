"""Offers a `WebSearchProvider` as the tools `web_search` and `web_extract`."""

import json
from importlib import import_module
from typing import Any

from ..host import Host
from ..rpc import Json, run_if_async
from .stand_ins import tool_error

DEFAULT_RESULTS, MAX_RESULTS, MAX_URLS = 5, 100, 5
SEARCH = {
    "description": "Searches the web. Each result has a title, a URL and a short description.",
    "parameters": {
        "properties": {"query": {"type": "string"}, "limit": {"type": "integer", "minimum": 1, "maximum": MAX_RESULTS}},
        "required": ["query"],
    },
}
EXTRACT = {
    "description": "Returns the text of public web pages.",
    "parameters": {
        "properties": {"urls": {"type": "array", "items": {"type": "string"}, "maxItems": MAX_URLS}},
        "required": ["urls"],
    },
}


def register(host: Host, provider: Any) -> None:
    def search(arguments: Json, **_: Any) -> str:
        query, limit = arguments.get("query"), arguments.get("limit") or DEFAULT_RESULTS
        if not isinstance(query, str) or not query.strip() or not isinstance(limit, int):
            return tool_error("`query` must be text, and `limit` a whole number")
        result = run_if_async(provider.search(query, max(1, min(limit, MAX_RESULTS))))
        if result.get("success") is False:
            return tool_error(result.get("error") or "the search failed")
        return json.dumps(result, ensure_ascii=False, default=str)

    def extract(arguments: Json, **_: Any) -> str:
        urls = arguments.get("urls")
        if not isinstance(urls, list) or not 1 <= len(urls) <= MAX_URLS:
            return tool_error(f"`urls` must be a list of 1 to {MAX_URLS} URLs")
        # Providers leave this check to Hermes Agent's tool, and some fetch the page from this machine.
        is_public = import_module("tools.url_safety").is_safe_url
        if not all(isinstance(url, str) and is_public(url) for url in urls):
            return tool_error("each URL must be a public http or https address")
        result = run_if_async(provider.extract(urls))
        if isinstance(result, list):
            has_failed = all(page.get("error") for page in result)
            result = {"results": result, **({"error": "no page could be read"} if has_failed else {})}
        return json.dumps(result, ensure_ascii=False, default=str)

    if host.registered.passes_check(f"web search provider `{provider.name}`", provider.is_available):
        if provider.supports_search():
            host.registered.add_tool("web_search", SEARCH, search)
        if provider.supports_extract():
            host.registered.add_tool("web_extract", EXTRACT, extract)
