"""A chat-completions server on loopback that misbehaves on request, and a world to play on it."""

import contextlib
import dataclasses
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclasses.dataclass
class Quiz:
    """A task whose episode asks for `turns` replies."""

    id: str
    turns: int = 2
    page: str = "next"

    def start(self):
        return QuizEpisode(self, [{"role": "user", "content": self.id}], [])


@dataclasses.dataclass
class QuizEpisode:
    task: Quiz
    messages: list
    replies: list

    @property
    def done(self):
        return len(self.replies) == self.task.turns

    def step(self, reply):
        self.replies.append(reply)
        self.messages.append({"role": "assistant", "content": reply})
        self.messages.append({"role": "user", "content": self.task.page})


class Request(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(self)
        with contextlib.suppress(OSError):
            self.server.answer(self)

    def say(self, text, ending="stop", *, read=None, **fields):
        choice = {"message": {"role": "assistant", "content": text} | fields}
        usage = {"usage": {"prompt_tokens": read}} if read else {}
        self.send(200, json.dumps({"choices": [choice | {"finish_reason": ending}]} | usage))

    def call(self, name, arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call{len(self.body['messages'])}", "type": "function", "function": function}
        self.say(None, "tool_calls", tool_calls=[call])

    def refuse(self, message, status=400):
        self.send(status, json.dumps({"error": {"message": message}}))

    def send(self, status, text="{}", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(text)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def hang(self):
        self.server.closing.wait()

    def trickle(self):
        self.send(200, "", Content_Length=10**6)
        while not self.server.closing.wait(0.02):
            self.wfile.write(b" ")

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(answer):
    """Yield a server with `url` and `requests`, which calls `answer(request)` for each."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Request) as server:
        server.answer, server.requests, server.closing = answer, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
