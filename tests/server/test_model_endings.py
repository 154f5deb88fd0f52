"""Answers that a model did not finish, in the words that each vendor's SDK lists for them."""

import asyncio
import json

import pytest

from sealrun_server.catalog.assistant.model import complete, consult
from sealrun_server.catalog.assistant.prompt import Question
from sealrun_server.home.settings import parse_settings
from sealrun_shared.errors import SealrunError
from tests.support.scripted_model import scripted_model

# Readable in every form, so that only its ending can tell against it.
ANSWER = json.dumps({"reply": "Delete everything in"})
ASKERS = {
    "text step": lambda settings: complete(settings, "What now?", 0, {}),
    "step with fields": lambda settings: complete(settings, "What now?", 0, {"reply": ""}),
    "co-author": lambda settings: consult(settings, Question("What now?", {}, False, [])),
}


@pytest.fixture(scope="module")
def model():
    with scripted_model() as made:
        yield made


def ask(model, api, asker):
    return asyncio.run(ASKERS[asker](parse_settings({"url": "http://127.0.0.1:1", **model.settings(api)})))


@pytest.mark.parametrize("asker", ASKERS)
@pytest.mark.parametrize(
    ("api", "sent", "cause"),
    [
        ("openai", {"ending": "length"}, "cut short"),
        ("openai", {"ending": "content_filter"}, "filtered"),
        ("openai", {"refusal": "I cannot help with that."}, "refused"),
        ("openai", {"ending": "guardrail_intervened"}, "before it was finished"),
        ("openai", {"ending": None}, "did not say"),
        ("anthropic", {"ending": None}, "did not say"),
        ("anthropic", {"ending": "max_tokens"}, "cut short"),
        ("anthropic", {"ending": "model_context_window_exceeded"}, "cut short"),
        ("anthropic", {"ending": "refusal"}, "refused"),
        ("anthropic", {"ending": "pause_turn"}, "before it was finished"),
    ],
)
def test_an_unfinished_answer_fails_and_is_not_asked_for_again(model, asker, api, sent, cause):
    before = model.requests
    model.will_send(ANSWER, **sent)
    with pytest.raises(SealrunError, match=cause):
        ask(model, api, asker)
    assert model.requests == before + 1


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_finished_answer_is_taken(model, api):
    step = model.will_send(ANSWER)
    assert ask(model, api, "step with fields") == json.loads(ANSWER)
    assert ("temperature" in step.request) == (api == "openai")
