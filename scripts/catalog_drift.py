#!/usr/bin/env python3
"""Reports where the catalog differs from a public price table and from the vendors' SDKs.

PRICES is LiteLLM's `model_prices_and_context_window.json`. The model lists come from the `anthropic` and `openai`
packages, where they are installed. The exit status is 1 if anything differs.
"""

import argparse
import datetime
import importlib
import json
import re
import sys
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Fields = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
# What the table puts before each provider's model names. The default is the provider's id and a slash.
PREFIXES = {
    "anthropic": [""],
    "openai": [""],
    "bedrock": [""],
    "alibaba": ["dashscope/"],
    "azure-foundry": ["azure/", "azure_ai/"],
    "fireworks": ["fireworks_ai/"],
    "kimi-coding": ["moonshot/"],
    "openai-codex": ["chatgpt/"],
    "together": ["together_ai/"],
    "vertex": ["vertex_ai/", ""],
}
# Subscription plans have no per-token price, and their limits differ from the API's.
PLANS = {"openai-codex"}
SDK_LISTS = {"anthropic": ("anthropic.types.model", "Model"), "openai": ("openai.types.shared.chat_model", "ChatModel")}
PRICES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
ABILITIES = {
    "supports_vision": "supports_vision",
    "supports_pdf": "supports_pdf_input",
    "supports_tools": "supports_function_calling",
    "supports_reasoning": "supports_reasoning",
}
ENTRY = re.compile(r'^  "?(.+?)"?: (\S.*)$', re.MULTILINE)


class Catalog:
    """One provider's file. It ends with `models` and then `retirements`, each with one entry a line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text, _, retirements = path.read_text().partition("\nretirements:\n")
        self.head, _, models = text.partition("\nmodels:\n")
        self.models: dict[str, Fields] = {
            name: json.loads(re.sub(r"(\w+):", r'"\1":', fields)) for name, fields in ENTRY.findall(models)
        }
        self.retirements: dict[str, str] = dict(ENTRY.findall(retirements))
        self.id = self.setting("id")

    def setting(self, key: str) -> str:
        found = re.search(rf'^{key}: "?(.+?)"?$', self.head, re.MULTILINE)
        return found[1] if found else ""

    def write(self) -> None:
        def section(title: str, entries: dict[str, Any]) -> list[str]:
            lines = [
                f"  {json.dumps(name) if ':' in name else name}: {json.dumps(entries[name]).replace(chr(34), '')}"
                for name in sorted(entries, key=str.lower)
            ]
            return [f"{title}:", *lines] if lines else []

        lines = [self.head.rstrip(), *section("models", self.models), *section("retirements", self.retirements)]
        self.path.write_text("\n".join(lines) + "\n")


def listed(table: dict[str, Fields], provider: str, model: str) -> Fields:
    names = (prefix + model for prefix in PREFIXES.get(provider, [f"{provider}/"]))
    return next((table[name] for name in names if name in table), {})


def cost(row: Fields, suffix: str = "") -> Fields:
    prices = {ours: round(row[theirs + suffix] * 1e6, 6) for ours, theirs in PRICES.items() if theirs + suffix in row}
    # The table writes 0 where writing to the cache costs no more than other input.
    if prices.get("cache_write") == 0:
        del prices["cache_write"]
    return {name: int(price) if price == int(price) else price for name, price in prices.items()}


def refreshed(ours: Fields, row: Fields) -> Fields:
    """Our entry, updated from the table. Capabilities are only added, since a wrong "no" would skip a good target."""
    fields = dict(ours)
    # The table gives the longest input, which may be less than the context.
    if row.get("max_input_tokens", 0) > ours.get("context_length", 0):
        fields["context_length"] = row["max_input_tokens"]
    # Where it does not know the output limit, the table repeats the input's.
    limit = row.get("max_output_tokens", 0)
    if row.get("mode") != "embedding" and ours.get("max_output_tokens", 0) < limit != row.get("max_input_tokens"):
        fields["max_output_tokens"] = limit
    fields |= {name: True for name, theirs in ABILITIES.items() if row.get(theirs)}
    if {"input", "output"} <= (prices := cost(row)).keys() and any(prices.values()):
        sizes = (re.fullmatch(r"input_cost_per_token_above_(\d+)k_tokens", key) for key in row)
        above = {f"{size[1]}000": cost(row, f"_above_{size[1]}k_tokens") for size in sizes if size}
        known = ours.get("cost", {})
        is_unchanged = all(known.get(name) == prices[name] for name in ("input", "output"))
        fields["cost"] = (known if is_unchanged else {}) | prices | ({"above": above} if above else {})
    return fields


def sdk_models(provider: str) -> Iterator[str]:
    """The undated names that the provider's SDK lists and does not call deprecated."""
    if provider not in SDK_LISTS:
        return
    name, alias = SDK_LISTS[provider]
    try:
        module = importlib.import_module(name)
    except ImportError:
        print(f"{provider}: its SDK is not installed, so its list is not compared", file=sys.stderr)
        return
    deprecated = Path(module.__file__ or "").read_text().partition("Deprecated values:")[2]
    for member in typing.get_args(getattr(module, alias)):
        for model in [member] if isinstance(member, str) else typing.get_args(member):
            if f'"{model}"' not in deprecated and not re.search(r"-20\d\d", model):
                yield model


def refresh(catalog: Catalog, table: dict[str, Fields], today: str) -> Iterator[str]:
    """Brings the catalog up to date in memory, and yields each difference."""
    for model in sdk_models(catalog.id):
        if model not in catalog.models:
            catalog.models[model] = {}
            yield f"{model} is in the SDK and not in the catalog"
    for model, ours in catalog.models.items():
        row = listed(table, catalog.id, model)
        if (date := row.get("deprecation_date")) and date != catalog.retirements.get(model):
            catalog.retirements[model] = date
            yield f"{model} retires on {date}"
        if catalog.id not in PLANS:
            catalog.models[model] = theirs = refreshed(ours, row)
            for key in (key for key in theirs if theirs[key] != ours.get(key)):
                yield f"{model} has {key} {ours.get(key)}, and the table {theirs[key]}"
    if catalog.retirements.get(default := catalog.setting("default_model"), "9") <= today:
        yield f"the default model {default} is retired; choose another"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prices", type=Path, metavar="PRICES")
    parser.add_argument("--write", action="store_true", help="write the differences into the catalog")
    parser.add_argument("--root", type=Path, default=ROOT, help="the source tree")
    options = parser.parse_args()
    try:
        table = json.loads(options.prices.read_text())
    except (OSError, ValueError) as error:
        parser.error(f"{options.prices} can't be read as JSON: {error}")
    today, differences = datetime.date.today().isoformat(), 0
    for path in sorted([*options.root.glob("providers/catalog/*.yaml"), *options.root.glob("plugins/*/*.yaml")]):
        if not (catalog := Catalog(path)).models:
            continue
        found = list(refresh(catalog, table, today))
        for difference in found:
            print(f"{catalog.id}: {difference}")
        differences += len(found)
        if options.write and found:
            catalog.write()
    if options.write:
        (options.root / "providers/catalog/DATE").write_text(f"{today}\n")
    return int(differences > 0 and not options.write)


if __name__ == "__main__":
    sys.exit(main())
