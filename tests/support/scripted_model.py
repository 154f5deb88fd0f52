"""A model's HTTP service on loopback, in Anthropic's and OpenAI's wire formats, that says what a test tells it to."""

import contextlib
import json
import queue
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-scripted-0123456789abcdef"
OWN_END = "the model's own"


@dataclass
class Step:
    text: str
    status: int = 200
    headers: dict = field(default_factory=dict)
    # In the service's own word. By default, the model ended the answer itself.
    ending: str | None = OWN_END
    refusal: str = None
    released: threading.Event = field(default_factory=threading.Event)
    asked: threading.Event = field(default_factory=threading.Event)
    path: str = None
    request: dict = None
    request_headers: dict = None


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps, self.requests = queue.SimpleQueue(), 0

    def settings(self, api):
        url = f"{self.url}/v1" if api == "openai" else self.url
        return {
            "assistant_api": api,
            "assistant_model": "scripted",
            "assistant_url": url,
            "assistant_key": KEY,
        }

    def will_send(self, text, *, hold=False, **options):
        """A held step answers once its `released` is set."""
        step = Step(text, **options)
        if not hold:
            step.released.set()
        self.steps.put(step)
        return step

    def will_answer(self, reply, *, hold=False, **changes):
        return self.will_send(json.dumps({"reply": reply, "changes": changes}), hold=hold)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests += 1
        step = self.server.steps.get_nowait()
        step.path, step.request_headers = self.path, self.headers
        step.request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        step.asked.set()
        step.released.wait(60)
        body = json.dumps(self._body(step)).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(step.status)
            for name, value in {"Content-Type": "application/json", **step.headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def _body(self, step):
        if step.status != 200:
            return {"error": {"message": step.text}}
        if "/messages" in self.path:
            return {
                "id": "msg_1",
                "type": "message",
                "role": "assistant",
                "model": "scripted",
                "content": [{"type": "text", "text": step.text}],
                "stop_reason": "end_turn" if step.ending == OWN_END else step.ending,
                "usage": {"input_tokens": 1, "output_tokens": 1},
            }
        message = {"role": "assistant", "content": step.text, "refusal": step.refusal}
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": "scripted",
            "choices": [
                {
                    "index": 0,
                    "message": message,
                    "finish_reason": "stop" if step.ending == OWN_END else step.ending,
                }
            ],
        }

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def scripted_model():
    with ScriptedModel() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()
