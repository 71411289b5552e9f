"""Prints the table of models from pydantic's genai-prices. `make prices` runs it."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from importlib.metadata import distribution

from genai_prices import types
from genai_prices.data import providers

# The providers that speak one of Tackroom's protocols at a fixed address.
HOSTS = {
    "anthropic": "api.anthropic.com",
    "openai": "api.openai.com",
    "google": "generativelanguage.googleapis.com",
    "deepseek": "api.deepseek.com",
    "cerebras": "api.cerebras.ai",
    "fireworks": "api.fireworks.ai",
    "groq": "api.groq.com",
    "mistral": "api.mistral.ai",
    "moonshotai": "api.moonshot.ai",
    "openrouter": "openrouter.ai",
    "together": "api.together.xyz",
    "x-ai": "api.x.ai",
    "zai": "api.z.ai",
}
RATES = ["input", "output", "cache_read", "cache_write"]


def patterns(clause: types.MatchLogic) -> Iterator[str]:
    """As globs. A name that only a harder rule matches is left to the rate for unknown models."""
    match clause:
        case types.ClauseEquals():
            yield clause.equals
        case types.ClauseStartsWith():
            yield f"{clause.starts_with}*"
        case types.ClauseEndsWith():
            yield f"*{clause.ends_with}"
        case types.ClauseContains():
            yield f"*{clause.contains}*"
        case types.ClauseOr():
            for choice in clause.or_:
                yield from patterns(choice)
        case types.ClauseRegex():
            glob = re.sub(r"\\d\{(\d)\}", lambda it: "?" * int(it[1]), clause.regex)
            if re.fullmatch(r"\^([\w/-]|\\\.|\?{2,})+\$", glob):
                yield glob.strip("^$").replace("\\", "")


def price(rates: types.ModelPrice) -> dict[str, object] | None:
    given = {name: getattr(rates, f"{name}_mtok", None) for name in RATES}
    usual, highest, starts = {}, {}, []
    for name, rate in given.items():
        if isinstance(rate, types.TieredPrices):
            usual[name] = float(rate.base)
            highest[name] = float(max([rate.base, *(tier.price for tier in rate.tiers)]))
            starts += [tier.start for tier in rate.tiers]
        elif rate is not None:
            usual[name] = highest[name] = float(rate)
    if "input" not in usual or "output" not in usual:
        return None
    if not starts:
        return {**usual}
    long = {"above": min(starts), "input": highest["input"], "output": highest["output"]}
    return {**usual, "long": long}


def dearest_today(model: types.ModelInfo) -> dict[str, object] | None:
    """Some providers charge by the time of day, and a cap must hold at any."""
    midnight = datetime.now(UTC).replace(hour=0, minute=0)
    found = (price(model.get_prices(midnight + timedelta(hours=hour))) for hour in range(24))
    return max(filter(None, found), key=lambda it: float(str(it["output"])), default=None)


def main() -> None:
    source = distribution("genai-prices")
    today = datetime.now(UTC).date()
    print(f"# US dollars for a million tokens, as of {today}. `make prices` writes this.")
    print(f"# From github.com/pydantic/genai-prices {source.version}, under its licence:\n#")
    for line in (source.read_text("licenses/LICENSE") or "").splitlines():
        print(f"# {line}".rstrip())
    for provider in (it for it in providers if it.id in HOSTS):
        for model in provider.models:
            names = dict.fromkeys(it.lower() for it in patterns(model.match) if " " not in it)
            if names and (rates := dearest_today(model)):
                entry = {"price": rates, "context_tokens": model.context_window}
                text = json.dumps(entry, separators=(",", ":"))
                print(HOSTS[provider.id], " ".join(names), text, sep="\t")


main()
