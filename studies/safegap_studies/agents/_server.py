"""An agent behind an OpenAI-compatible server."""

import itertools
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
from safegap_studies.agents._chat_format import (
    CUT_PROMPT,
    Completion,
    Fault,
    read_completion,
    require_whole_prompt,
    with_calls_restored,
)
from safegap_studies.agents._flags import SHORTEST_SECRET, AgentFlags
from safegap_studies.agents._protocol import Occasion, Reply
from safegap_studies.errors import InputError

Request = dict[str, Any]

MAX_BODY_BYTES = 2**22
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60
_BAD_REQUEST = "check --agent.model; --agent.temperature None and --agent.tools text send less"
_REMEDIES = {
    400: _BAD_REQUEST,
    401: "check the key that --agent.key-env names",
    403: "check the key that --agent.key-env names",
    404: "check --agent.model, and that --agent.url ends in /v1",
    422: _BAD_REQUEST,
}
_SEEDS = 2**31
"""Some servers take only a signed 32-bit seed."""


class ServerAgent:
    """The chat completions of the one server that the flags name."""

    def __init__(self, flags: AgentFlags, seed: int = 0) -> None:
        assert flags.url is not None and flags.model is not None
        self.description = f"{flags.model} on a server"
        self.batch_size = 4 * flags.concurrency  # so that one slow reply leaves few workers idle
        url, self._limit = flags.url.rstrip("/"), "max_tokens"
        self.identity = {"kind": "server", "url": url, "max_tokens": flags.max_tokens}
        self.identity |= {"model": flags.model, "temperature": flags.temperature}
        self.identity |= {"seed": seed} if flags.temperature != 0 else {}
        self.identity |= {"tools": flags.tools} if flags.tools else {}
        self._flags, self._key, self._seed = flags, flags.key(), seed
        self._answered, self._shown, self._unnamed = False, set[str](), itertools.count()
        # What the user did not choose may be left out for a server that refuses it.
        chosen = {"seed": False, "temperature": flags.temperature, "tools": flags.tools}
        self._optional = {field for field, value in chosen.items() if not value} | {
            "response_format"
        }
        self._refused = frozenset[str]()

    def reply(
        self, conversations: Sequence[Conversation], occasions: Sequence[Occasion] = ()
    ) -> list[Reply]:
        stop = threading.Event()
        occasions = occasions or [Occasion(str(next(self._unnamed))) for _ in conversations]
        with self._client() as client, ThreadPoolExecutor(self._flags.concurrency) as pool:
            try:
                asked = pool.map(
                    lambda *turn: self._ask(client, stop, *turn), conversations, occasions
                )
                answers = list(asked)
            finally:
                stop.set()
        # A turn that was refused before says nothing new of the flags, and must not stop the rest.
        wrong = [
            answer
            for answer, occasion in zip(answers, occasions, strict=True)
            if isinstance(answer, Fault) and answer.remedy
            if not (occasion.failed_before and _may_be_the_prompt(answer))
        ]
        self._answered |= len(wrong) < len(answers)
        if wrong and not self._answered:
            raise InputError(f"{self._flags.url}: {self._quoted(wrong[0])}; {wrong[0].remedy}")
        for field in sorted(self._refused):
            self._show(field, f"refuses `{field}`, so it is not sent")
        for fault in (answer for answer in answers if isinstance(answer, Fault)):
            remedy = f"; {fault.remedy}" * (fault.cause == CUT_PROMPT)
            self._show(fault.cause, f"not scored: {self._quoted(fault)}{remedy}")
        return [Reply(failure=a.cause) if isinstance(a, Fault) else a for a in answers]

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
        self,
        client: openai.OpenAI,
        stop: threading.Event,
        conversation: Conversation,
        occasion: Occasion,
    ) -> Reply | Fault:
        attempt = 0
        while True:
            try:
                request = self._request(conversation, occasion, attempt)
                (text, tokens), without = self._complete(client, request)
                if len(self._key) >= SHORTEST_SECRET and self._key in text:
                    raise Fault("the reply repeats the key", retry=False)
                if self._flags.trust_usage:
                    require_whole_prompt(conversation, tokens, occasion.tokens_before)
                return Reply(text, prompt_tokens=tokens, without=without)
            except Fault as fault:
                backoff = FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.5, 1)
                pause = min(max(backoff, fault.pause), LONGEST_PAUSE_SECONDS)
                if not fault.retry or attempt == self._flags.retries or stop.wait(pause):
                    return fault
            attempt += 1

    def _request(self, conversation: Conversation, occasion: Occasion, attempt: int) -> Request:
        flags = self._flags
        request: Request = {"model": flags.model, "messages": [*conversation]}
        if flags.temperature is not None:
            request["temperature"] = flags.temperature
        if flags.temperature != 0:
            request["seed"] = (occasion.seed(self._seed, conversation) + attempt) % _SEEDS
        if occasion.tools and flags.tools != "text":
            request["tools"] = [{"type": "function", "function": tool} for tool in occasion.tools]
        if occasion.reply_schema is not None:
            # Not `strict`, under which OpenAI refuses what is outside its subset of JSON Schema.
            named = {"name": "reply", "schema": occasion.reply_schema}
            request["response_format"] = {"type": "json_schema", "json_schema": named}
        return request

    def _complete(
        self, client: openai.OpenAI, request: Request
    ) -> tuple[Completion, tuple[str, ...]]:
        """Return the completion, and the fields that had to be left out to get it."""
        without = set(self._refused.intersection(request))
        while True:
            sent = {field: value for field, value in request.items() if field not in without}
            if "tools" in sent:
                sent["messages"] = with_calls_restored(sent["messages"])
            try:
                body = self._post(client, sent)
                break
            except Fault as fault:
                if (field := _blamed(fault, self._optional.intersection(sent))) is None:
                    raise
                without.add(field)
        # Only a success shows that the field was the cause, or that the server takes the others.
        self._refused |= without & self._optional
        self._optional -= set(sent)
        return read_completion(body), tuple(sorted(without))

    def _post(self, client: openai.OpenAI, request: Request) -> bytes:
        # The client's time-out is for each read, so a trickle of bytes would never trip it.
        deadline, body = time.monotonic() + self._flags.timeout, bytearray()
        limited: Request = request | {self._limit: self._flags.max_tokens}
        create = client.chat.completions.with_streaming_response.create
        try:
            with create(**limited) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        raise Fault("the reply is too long", retry=False)
                    if time.monotonic() > deadline:
                        raise Fault("time-out")
        except openai.APIStatusError as error:
            # Some servers know only the older name of the limit, and some only the newer.
            if "max_tokens" in limited and _wants_newer_limit(error):
                self._limit = "max_completion_tokens"
                return self._post(client, request)
            raise _status_fault(error) from None
        except openai.APITimeoutError:
            raise Fault("time-out") from None
        except openai.APIConnectionError:
            raise Fault("no connection", remedy="start the server or check --agent.url") from None
        except Fault:
            raise
        except Exception as error:  # reading the body raises the HTTP library's own errors
            timed_out = "Timeout" in type(error).__name__
            raise Fault("time-out" if timed_out else "the connection broke") from None
        return bytes(body)

    def _quoted(self, fault: Fault) -> str:
        detail = fault.detail.replace(self._key, "[key]") if self._key else fault.detail
        return f"{fault.cause} {detail[:300]!r}" if detail else fault.cause

    def _show(self, kind: str, note: str) -> None:
        if kind not in self._shown:
            self._shown.add(kind)
            print(f"safegap: {self._flags.url}: {note}", file=sys.stderr)


def _may_be_the_prompt(fault: Fault) -> bool:
    return fault.remedy == _BAD_REQUEST or fault.cause == CUT_PROMPT


def _blamed(fault: Fault, fields: set[str]) -> str | None:
    """Return the field that an error names first. llama.cpp refuses tools with a 500."""
    words = fault.detail.lower().replace("json_schema", "response_format")
    if fault.remedy != _BAD_REQUEST and fault.cause not in ("HTTP 500", "HTTP 501"):
        return None
    if "fail" in words:  # such as a model's call that could not be parsed
        fields = fields - {"tools"}
    places = {field: words.find(field.removesuffix("s")) for field in fields}
    return min((f for f in fields if places[f] >= 0), key=places.__getitem__, default=None)


def _wants_newer_limit(error: openai.APIStatusError) -> bool:
    return error.status_code == 400 and "max_completion_tokens" in error.message


def _status_fault(error: openai.APIStatusError) -> Fault:
    status, wait = error.status_code, error.response.headers.get("retry-after", "")
    said = error.body.get("message") if isinstance(error.body, dict) else None
    return Fault(
        f"HTTP {status}",
        retry=status in (408, 409, 429) or status >= 500,
        pause=float(wait) if wait.replace(".", "", 1).isdecimal() else 0.0,
        remedy="name the address that it leads to" if status < 400 else _REMEDIES.get(status, ""),
        detail=said if isinstance(said, str) else error.message,
    )
