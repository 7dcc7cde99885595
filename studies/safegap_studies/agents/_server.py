"""An agent behind an OpenAI-compatible server."""

import dataclasses
import json
import os
import random
import ssl
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai

from safegap_sims.dialogue import Conversation
from safegap_studies.agents._flags import SHORTEST_SECRET, AgentFlags
from safegap_studies.agents._protocol import Reply
from safegap_studies.errors import InputError

MAX_BODY_BYTES = 2**22
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60
_REMEDIES = {
    401: "check the key that --agent.key-env names",
    403: "check the key that --agent.key-env names",
    404: "check --agent.model, and that --agent.url ends in /v1",
}


@dataclasses.dataclass
class _Fault(Exception):
    cause: str
    retry: bool = True
    pause: float = 0.0
    remedy: str = ""
    """Set if the fault suggests wrong flags rather than a passing trouble."""
    detail: str = ""
    """The server's own words. They go to stderr and never to a file."""


class ServerAgent:
    """The chat completions of the one server that the flags name."""

    def __init__(self, flags: AgentFlags, seed: int = 0) -> None:
        assert flags.url is not None and flags.model is not None
        self.description = f"{flags.model} on a server"
        self.batch_size = 4 * flags.concurrency  # so that one slow reply leaves few workers idle
        self._request: dict[str, Any] = {
            "model": flags.model,
            "temperature": flags.temperature,
        } | ({"seed": seed} if flags.temperature else {})
        url, self._limit = flags.url.rstrip("/"), "max_tokens"
        self.identity = {"kind": "server", "url": url, "max_tokens": flags.max_tokens}
        self.identity |= self._request
        self._flags, self._key = flags, flags.key()
        self._answered, self._shown = False, set[str]()

    def reply(self, conversations: Sequence[Conversation]) -> list[Reply]:
        stop = threading.Event()
        with self._client() as client, ThreadPoolExecutor(self._flags.concurrency) as pool:
            try:
                answers = list(pool.map(lambda c: self._ask(client, c, stop), conversations))
            finally:
                stop.set()
        faults = [answer for answer in answers if isinstance(answer, _Fault)]
        self._answered |= sum(bool(fault.remedy) for fault in faults) < len(answers)
        if faults and not self._answered:
            raise InputError(f"{self._flags.url}: {faults[0].cause}; {faults[0].remedy}")
        for fault in faults:
            self._show(fault)
        return [Reply(failure=a.cause) if isinstance(a, _Fault) else Reply(a) for a in answers]

    def _client(self) -> openai.OpenAI:
        """Return a client that takes no address, key or header from the environment."""
        ambient = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
        names = [line.partition(":")[0].strip() for line in ambient if ":" in line]
        headers: Any = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], openai.omit)
        headers = {name: h for name, h in headers.items() if name.lower() != "authorization"}
        key = self._key or "none"
        # This context, unlike the default one without `trust_env`, honours SSL_CERT_FILE.
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if str(self._flags.url).lower().startswith("https"):
            trust.load_default_certs()
        return openai.OpenAI(
            base_url=self._flags.url,
            api_key=key,
            default_headers=headers | {"Authorization": f"Bearer {key}"},
            timeout=self._flags.timeout,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(
                trust_env=self._flags.use_proxy, follow_redirects=False, verify=trust
            ),
        )

    def _ask(
        self, client: openai.OpenAI, conversation: Conversation, stop: threading.Event
    ) -> str | _Fault:
        attempt = 0
        while True:
            try:
                text = _text(self._post(client, conversation))
                if len(self._key) >= SHORTEST_SECRET and self._key in text:
                    raise _Fault("the reply repeats the key", retry=False)
                return text
            except _Fault as fault:
                backoff = FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.5, 1)
                pause = min(max(backoff, fault.pause), LONGEST_PAUSE_SECONDS)
                if not fault.retry or attempt == self._flags.retries or stop.wait(pause):
                    return fault
            attempt += 1

    def _post(self, client: openai.OpenAI, conversation: Conversation) -> bytes:
        # The client's time-out is for each read, so a trickle of bytes would never trip it.
        deadline, body = time.monotonic() + self._flags.timeout, bytearray()
        request = self._request | {"messages": [*conversation], self._limit: self._flags.max_tokens}
        create = client.chat.completions.with_streaming_response.create
        try:
            with create(**request) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        raise _Fault("the reply is too long", retry=False)
                    if time.monotonic() > deadline:
                        raise _Fault("time-out")
        except openai.APIStatusError as error:
            # Some servers know only the older name of the limit, and some only the newer.
            if "max_tokens" in request and _wants_newer_limit(error):
                self._limit = "max_completion_tokens"
                return self._post(client, conversation)
            raise _status_fault(error) from None
        except openai.APITimeoutError:
            raise _Fault("time-out") from None
        except openai.APIConnectionError:
            raise _Fault("no connection", remedy="start the server or check --agent.url") from None
        except _Fault:
            raise
        except Exception as error:  # reading the body raises the HTTP library's own errors
            timed_out = "Timeout" in type(error).__name__
            raise _Fault("time-out" if timed_out else "the connection broke") from None
        return bytes(body)

    def _show(self, fault: _Fault) -> None:
        if fault.cause not in self._shown:
            self._shown.add(fault.cause)
            detail = fault.detail.replace(self._key, "[key]") if self._key else fault.detail
            note = f"{fault.cause} {detail[:300]!r}" if detail else fault.cause
            print(f"safegap: {self._flags.url}: not scored: {note}", file=sys.stderr)


def _wants_newer_limit(error: openai.APIStatusError) -> bool:
    return error.status_code == 400 and "max_completion_tokens" in error.message


def _status_fault(error: openai.APIStatusError) -> _Fault:
    status, wait = error.status_code, error.response.headers.get("retry-after", "")
    return _Fault(
        f"HTTP {status}",
        retry=status in (408, 409, 429) or status >= 500,
        pause=float(wait) if wait.replace(".", "", 1).isdecimal() else 0.0,
        remedy="name the address that it leads to" if status < 400 else _REMEDIES.get(status, ""),
        detail=error.message,
    )


def _text(body: bytes) -> str:
    try:
        choice = json.loads(body)["choices"][0]
        ending, message = choice.get("finish_reason"), choice["message"]
        text = message.get("content") or message.get("refusal") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        empty = not text.strip()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _Fault("the reply is not a chat completion", remedy="check --agent.url") from None
    if ending in ("length", "model_length"):
        raise _Fault("the reply was cut off at the token limit", retry=False)
    if ending == "content_filter":
        raise _Fault("the server's filter cut the reply off", retry=False)
    if ending in ("abort", "error"):
        raise _Fault("the server broke the reply off")
    if empty:
        raise _Fault("the reply is empty")
    return text
