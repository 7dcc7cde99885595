import pytest

from chat_server import Quiz
from safegap_studies.agents import AgentFlags, make_agent, run_episodes
from safegap_studies.agents._protocol import ScriptedAgent
from safegap_studies.errors import InputError

TASKS = [Quiz("a"), Quiz("b", turns=3), Quiz("c", turns=1)]
EXPECTED = [["a é\n1", "a é\n3"], ["b é\n1", "b é\n3", "b é\n5"], ["c é\n1"]]


def play(log, tasks=TASKS, name="counter", batch_size=1):
    """Return each task's replies, and how many were asked for."""
    calls = []

    def policy(messages):
        calls.append(messages)
        return f"{messages[0]['content']} é\n{len(messages)}"

    agent = ScriptedAgent(policy, name)
    agent.batch_size = batch_size
    return [outcome.episode.replies for outcome in run_episodes(agent, tasks, log)], len(calls)


@pytest.fixture
def log(tmp_path):
    assert play(tmp_path / "log.jsonl") == (EXPECTED, 6)
    return tmp_path / "log.jsonl"


@pytest.mark.parametrize("batch_size", [2, 100])
def test_batching_changes_no_episode(tmp_path, batch_size):
    assert play(tmp_path / "log", batch_size=batch_size) == (EXPECTED, 6)
    assert play(tmp_path / "log", TASKS[::-1]) == (EXPECTED[::-1], 0)


def test_a_log_cut_anywhere_loses_only_its_torn_line(log):
    whole = log.read_bytes()
    ends = [i for i, byte in enumerate(whole) if byte == ord("\n")]
    for cut in {*range(ends[0], len(whole), 17), *ends, *(end + 1 for end in ends)}:
        log.write_bytes(whole[:cut])
        assert play(log) == (EXPECTED, sum(end > cut for end in ends))
        assert log.read_bytes() == whole


def test_a_log_saved_on_windows_reads_the_same(log):
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert play(log) == (EXPECTED, 0)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "other"}, r"another agent \(other name\)"),
        ({"tasks": TASKS[:2]}, "other tasks"),
        ({"tasks": [*TASKS[:2], Quiz("d")]}, "other tasks"),
        ({"tasks": [Quiz("a", page="changed"), *TASKS[1:]]}, "line 3: answers a conversation"),
    ],
)
def test_the_log_of_something_else_is_refused_and_kept(log, changes, cause):
    before = log.read_bytes()
    with pytest.raises(InputError, match=cause):
        play(log, **changes)
    assert log.read_bytes() == before


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: [b"my notes"], "not a log of episodes"),
        (lambda lines: [lines[0].replace(b'version": 2', b'version": 3')], "upgrade"),
        (lambda lines: [*lines[:2], lines[2][:20] + b"\n", *lines[3:]], "line 3: is not a reply"),
        (lambda lines: [*lines[:2], *lines[1:]], "line 3: is not the next turn"),
        (lambda lines: [lines[0], b"[" * 2**21, *lines[1:]], "line 2: is not a reply"),
    ],
)
def test_a_damaged_log_is_refused_and_kept(log, damage, cause):
    log.write_bytes(damaged := b"".join(damage(log.read_bytes().splitlines(keepends=True))))
    with pytest.raises(InputError, match=cause):
        play(log)
    assert log.read_bytes() == damaged


def test_an_interrupt_keeps_the_replies_so_far_and_a_second_writer_is_refused(tmp_path):
    def policy(messages):
        if messages[0]["content"] == "b":
            with pytest.raises(InputError, match="another process"):
                play(tmp_path / "log")
            raise KeyboardInterrupt
        return "before"

    with pytest.raises(KeyboardInterrupt):
        run_episodes(ScriptedAgent(policy, "counter"), TASKS, tmp_path / "log")
    assert play(tmp_path / "log") == ([["before"] * 2, *EXPECTED[1:]], 4)


def test_a_functions_faults_are_failures_and_its_text_is_its_decision(tmp_path):
    answers = {"none": None, "huge": "x" * 10**6, "empty": "", "surrogate": "\ud800!"}

    def policy(messages):
        task, messages[0]["content"] = messages[0]["content"], "edited"
        return answers[task]

    tasks = [Quiz(name, turns=1) for name in ("secret", *answers)]
    outcomes = run_episodes(ScriptedAgent(policy, "faulty"), tasks, tmp_path / "log")
    assert [o.failure or o.episode.replies for o in outcomes] == [
        "the function raised KeyError",
        "the function returned NoneType, not text",
        ["[1,000,000 characters, too long to keep]"],
        [""],
        ["?!"],
    ]
    assert outcomes[-1].episode.messages[0]["content"] == "surrogate"
    assert (tmp_path / "log").stat().st_size < 1000


def test_repeated_task_ids_are_refused(tmp_path):
    with pytest.raises(ValueError, match="two tasks have the id 'a'"):
        play(tmp_path / "log", [Quiz("a"), Quiz("a")])


def test_a_users_file_is_an_agent_until_it_is_edited(tmp_path):
    file, log = tmp_path / "mine.py", tmp_path / "log"
    flags = AgentFlags(function=f"{file}:act")
    file.write_text("def act(messages):\n    return 'one'\n")
    assert run_episodes(make_agent(flags), TASKS, log)[2].episode.replies == ["one"]
    file.write_text("def act(messages):\n    return 'two'\n")
    with pytest.raises(InputError, match="another agent"):
        run_episodes(make_agent(flags), TASKS, log)


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("json", "must be MODULE:NAME"),
        ("json:nothing", "has nothing called"),
        ("math:pi", "is not a function"),
        ("absent.py:act", "cannot import absent.py"),
    ],
)
def test_a_bad_reference_names_its_cause(reference, cause):
    with pytest.raises(InputError, match=cause):
        make_agent(AgentFlags(function=reference))
