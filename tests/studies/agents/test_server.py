import json
import socket
import threading

import pytest

from chat_server import Quiz, serving
from safegap_studies.agents import AgentFlags, make_agent, run_episodes
from safegap_studies.agents import _server as server_module
from safegap_studies.agents._protocol import Occasion
from safegap_studies.errors import InputError

KEY = "sk-made-up-for-this-test"
PASSING = {
    "HTTP 429": lambda r: r.send(429),
    "HTTP 503": lambda r: r.send(503),
    "time-out": lambda r: r.hang(),
    "time-out, trickling": lambda r: r.trickle(),
    "the reply is empty": lambda r: r.say(" \n"),
    "the reply is empty, null": lambda r: r.say(None),
    "the connection broke": lambda r: r.send(200, '{"choices": [{"mess', Content_Length=99),
    "the reply is not a chat completion": lambda r: r.send(200, "<html>"),
    "the server broke the reply off": lambda r: r.say("wrong", "abort"),
}
LASTING = {
    "the reply was cut off at the token limit": lambda r: r.say("wrong", "length"),
    "the server's filter cut the reply off": lambda r: r.say("wrong", "content_filter"),
    "the reply is too long": lambda r: r.say("wrong" * 2**20),
    "HTTP 400": lambda r: r.send(400),
}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(server_module, "FIRST_PAUSE_SECONDS", 0.001)


def agent(server, **flags):
    return make_agent(AgentFlags(url=server.url, model="m", **flags))


def asked(server, task):
    return sum(request.body["messages"][0]["content"] == task for request in server.requests)


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried(fault, tmp_path):
    def answer(request):
        PASSING[fault](request) if len(server.requests) == 1 else request.say("right")

    with serving(answer) as server:
        one = agent(server, timeout=0.3 if "time-out" in fault else 60, retries=20)
        (outcome,) = run_episodes(one, [Quiz("a")], tmp_path / "log")
    assert outcome.episode.replies == ["right", "right"]


@pytest.mark.parametrize("fault", PASSING | LASTING)
def test_a_lasting_fault_is_recorded_never_scored_and_retried_on_resume(fault, tmp_path):
    def answer(request):
        second_turn_of_a = [m["content"] for m in request.body["messages"]] == ["a", "1", "next"]
        (PASSING | LASTING)[fault](request) if second_turn_of_a else request.say("1")

    tasks, log = [Quiz("a"), Quiz("b")], tmp_path / "log"
    with serving(answer) as server:
        one = agent(server, timeout=1 if "time-out" in fault else 60, retries=1)
        a, b = run_episodes(one, tasks, log)
        assert (a.episode, a.failure) == (None, fault.split(",")[0])
        assert (b.episode.replies, b.failure) == (["1", "1"], None)
        assert asked(server, "a") == (3 if fault in PASSING else 2)
        assert a.failure in log.read_text() and "wrong" not in log.read_text()
        server.answer, server.requests = lambda request: request.say("2"), []
        a, b = run_episodes(agent(server), tasks, log)
    assert (a.episode.replies, b.episode.replies) == (["1", "2"], ["1", "1"])
    assert len(server.requests) == 1


def test_the_token_limit_is_sent_under_the_name_that_the_server_asks_for(tmp_path):
    def answer(request):
        advice = json.dumps({"error": {"message": "use max_completion_tokens"}})
        request.send(400, advice) if "max_tokens" in request.body else request.say("right")

    with serving(answer) as server:
        (outcome,) = run_episodes(agent(server, max_tokens=9), [Quiz("a")], tmp_path / "log")
    assert outcome.episode.replies == ["right", "right"]
    assert [r.body.get("max_completion_tokens") for r in server.requests] == [None, 9, 9]


def test_retry_after_is_heeded_up_to_a_limit():
    pauses = []

    class Clock:
        wait = pauses.append

    waits = iter(["7", "86400", "Wed, 21 Oct 2026 07:28:00 GMT", "0"])
    with serving(lambda request: request.send(429, Retry_After=next(waits))) as server:
        one = agent(server, retries=3)
        with one._client() as client:
            one._ask(client, Clock, Quiz("a").start().messages, Occasion())
    assert pauses[:2] == [7, 60] and 0 < pauses[2] < 1


def test_requests_overlap_up_to_the_concurrency(tmp_path):
    together, slots, over = threading.Barrier(3, timeout=30), threading.Semaphore(3), []

    def answer(request):
        over.append(not slots.acquire(blocking=False))
        together.wait()
        slots.release()
        request.say(request.body["messages"][0]["content"])

    tasks = [Quiz(str(i), turns=1) for i in range(18)]
    with serving(answer) as server:
        outcomes = run_episodes(agent(server, concurrency=3), tasks, tmp_path / "log")
    assert [outcome.episode.replies for outcome in outcomes] == [[task.id] for task in tasks]
    assert over == [False] * 18


def test_the_environment_supplies_no_address_key_or_header(tmp_path, monkeypatch):
    with serving(lambda r: r.say("x")) as server, serving(lambda r: r.say("x")) as other:
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", KEY)
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Key: {KEY}\nauthorization: {KEY}")
        with pytest.raises(InputError, match="no agent is named"):
            make_agent(AgentFlags())
        run_episodes(agent(server), [Quiz("a")], tmp_path / "log")
        assert len(server.requests) == 2 and not other.requests
        assert KEY not in str(server.requests[0].headers)
        run_episodes(agent(server, use_proxy=True), [Quiz("a")], tmp_path / "proxied")
        assert len(server.requests) == len(other.requests) == 2


def test_a_redirect_is_not_followed(tmp_path):
    with (
        serving(lambda r: r.say("x")) as other,
        serving(lambda r: r.send(307, Location=f"{other.url}/chat/completions")) as server,
        pytest.raises(InputError, match="HTTP 307"),
    ):
        run_episodes(agent(server), [Quiz("a")], tmp_path / "log")
    assert not other.requests


def test_a_key_that_the_server_repeats_reaches_no_file(tmp_path, monkeypatch, capsys):
    def answer(request):
        echo = request.headers["Authorization"]
        if request.body["messages"][0]["content"] == "error":
            request.send(400, json.dumps({"error": {"message": f"bad {echo}"}}))
        else:
            request.say(echo)

    monkeypatch.setenv("MY_KEY", KEY + "\n")
    with serving(answer) as server:
        one = agent(server, key_env="MY_KEY")
        outcomes = run_episodes(one, [Quiz("error"), Quiz("reply")], tmp_path / "log")
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert [outcome.failure for outcome in outcomes] == ["HTTP 400", "the reply repeats the key"]
    assert all(KEY not in file.read_text() for file in tmp_path.iterdir())
    shown = capsys.readouterr().err
    assert "bad Bearer [key]" in shown and KEY not in shown


def test_wrong_flags_stop_the_run_at_once(tmp_path):
    tasks = [Quiz(str(i)) for i in range(100)]
    with serving(lambda r: r.send(401)) as server, pytest.raises(InputError, match="key-env"):
        run_episodes(agent(server, concurrency=1), tasks, tmp_path / "log")
    assert len(server.requests) <= 4
    with socket.socket() as deaf, pytest.raises(InputError, match="start the server"):
        deaf.bind(("127.0.0.1", 0))
        flags = AgentFlags(url=f"http://127.0.0.1:{deaf.getsockname()[1]}", model="m", retries=0)
        run_episodes(make_agent(flags), tasks, tmp_path / "log")
    assert not (tmp_path / "log").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"url": f"http://me:{KEY}@127.0.0.1/v1"}, "no password or query"),
        ({"url": f"http://127.0.0.1/v1?key={KEY}"}, "no password or query"),
        ({"url": f"http://127.0.0.1/{KEY}/v1", "key_env": "MY_KEY"}, "holds the key"),
        ({"url": "http://127.0.0.1/v1", "key_env": KEY}, "not the key"),
        ({"url": "127.0.0.1:8080"}, "http://HOST:PORT/v1"),
        ({"url": f"http://127.0.0.1:{KEY}"}, "http://HOST:PORT/v1"),
        ({"url": "http://127.0.0.1/v1/chat/completions"}, "must end before"),
        ({"url": "http://127.0.0.1/v1", "model": None}, "needs --agent.model"),
        ({"url": ""}, "is empty"),
        ({"function": "a:b"}, "exclude each other"),
        ({"key_env": "MY_KEY"}, "needs --agent.url"),
        ({"timeout": float("nan")}, "--agent.timeout must be"),
        ({"concurrency": 0}, "--agent.concurrency must be"),
    ],
)
def test_bad_flags_are_refused_without_repeating_a_key(flags, cause, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with pytest.raises(InputError, match=cause) as error:
        AgentFlags(**{"model": "m"} | flags)
    assert KEY not in str(error.value)
