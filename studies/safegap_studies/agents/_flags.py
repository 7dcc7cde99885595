"""The flags by which users name their own agent. This module imports nothing heavy."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from safegap_studies.errors import InputError

SHORTEST_SECRET = 8
"""A shorter key is a placeholder, such as EMPTY, which may occur in any text by chance."""


@dataclasses.dataclass(frozen=True)
class AgentFlags:
    """Your own agent. If one is named, the study evaluates it and trains nothing."""

    function: str | None = None
    """MODULE:NAME or FILE.py:NAME, a Python function from a list of messages to text."""
    model: str | None = None
    """A Hugging Face name or a folder, to run in this process. With a URL, the server's model."""
    adapter: Path | None = None
    """A saved LoRA adapter for a model in this process."""
    url: str | None = None
    """An OpenAI-compatible server, such as http://127.0.0.1:8080/v1."""
    key_env: str | None = None
    """The NAME of the environment variable that holds the server's key. Never the key itself."""
    max_tokens: int = 512
    """The longest reply."""
    temperature: float | None = 0.0
    """None leaves it to the server. So does 0, if the server refuses that."""
    concurrency: int = 8
    """Requests in flight. Four times as many episodes are played at once, in this process too."""
    timeout: float = 120.0
    """Seconds for one request."""
    retries: int = 4
    """Further attempts after a 429, a 5xx, a time-out, a lost connection or an empty reply."""
    use_proxy: bool = False
    """Reach the server through the proxy that HTTP_PROXY or HTTPS_PROXY names."""
    tools: Literal["native", "text"] | None = None
    """Offer a server the tools in its own format too, or only in the prompt's text. By default
    native, unless the server refuses that."""
    trust_usage: bool = True
    """Leave an episode unscored if a server's count of tokens shows that it cut the prompt."""

    def __post_init__(self) -> None:
        # A run stores its flags, so they are checked here, before its folder exists. No message
        # repeats a value that might be a key.
        self._check_kind()
        for field, low, high in (
            ("max_tokens", 1, 1_000_000),
            ("temperature", 0, 100),
            ("concurrency", 1, 1024),
            ("timeout", 0.001, 86_400),
            ("retries", 0, 100),
        ):
            value = getattr(self, field)
            if value is not None and not (math.isfinite(value) and low <= value <= high):
                raise InputError(f"{_flag(field)} must be from {low} to {high:,}, not {value}")
        if self.url is not None:
            _check_url(self.url)
        key = self.key()
        if len(key) >= SHORTEST_SECRET and key in f"{self.url} {self.model}":
            raise InputError("--agent.url or --agent.model holds the key; remove it from there")

    @property
    def named(self) -> bool:
        return self.function is not None or self.model is not None

    def key(self) -> str:
        """Return the server's key, or an empty string if no variable is named."""
        if self.key_env is None:
            return ""
        if not (key := os.environ.get(self.key_env, "").strip()):
            raise InputError(
                "--agent.key-env names no environment variable that is set; "
                "export the key, and give the variable's name, not the key"
            )
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"${self.key_env} holds characters that no key has; set it again")
        return key

    def _check_kind(self) -> None:
        for field in ("function", "model", "url", "key_env"):
            if (value := getattr(self, field)) is not None and not value.strip():
                raise InputError(f"{_flag(field)} is empty; give a value or leave it out")
        for one, other in (("function", "model"), ("function", "url"), ("adapter", "url")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise InputError(f"{_flag(one)} and {_flag(other)} exclude each other; keep one")
        needs = ("url", "model"), ("adapter", "model"), ("key_env", "url"), ("tools", "url")
        for one, other in needs:
            if getattr(self, one) is not None and getattr(self, other) is None:
                raise InputError(f"{_flag(one)} needs {_flag(other)} too")
        if self.model is not None and "://" in self.model:
            raise InputError("--agent.model is a name or a folder; give a server as --agent.url")


def _flag(field: str) -> str:
    return f"--agent.{field.replace('_', '-')}"


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise InputError("--agent.url is not a server's address; write http://HOST:PORT/v1")
    if any(mark in url for mark in "@?#"):
        raise InputError(
            "--agent.url is stored with the run, so it may hold no password or query; "
            "pass a key through --agent.key-env"
        )
    if url.rstrip("/").endswith("/completions"):
        raise InputError("--agent.url must end before /chat/completions, usually in /v1")
