"""One request to the configured model. Importing this takes seconds, so only a worker's thread does it."""

from collections.abc import Mapping, Sequence
from typing import Any

import httpx2
from anthropic import AsyncAnthropic
from openai import AsyncOpenAI
from pydantic import BaseModel, Field, create_model
from pydantic_ai import Agent, NativeOutput, PromptedOutput
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UnexpectedModelBehavior
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import ModelSettings

from sealrun_server.catalog.assistant.prompt import INSTRUCTIONS, Answer, Question
from sealrun_server.home.settings import Settings
from sealrun_shared.errors import SealrunError

_ANSWER_TOKENS = 8192
_REMEDIES = {
    401: "Ask an admin to check the setting assistant_key.",
    403: "Ask an admin to check the setting assistant_key.",
    404: "Ask an admin to check the settings assistant_model and assistant_url.",
    429: "It is busy or out of quota. Retry later.",
}
# The services' own words for an answer that the model ended itself.
_WHOLE = ("stop", "end_turn", "stop_sequence", "eos", "eos_token")


class _WholeAnswersOnly(WrapperModel):
    """The library takes any text that it can read, however that ended."""

    async def request(self, *arguments: Any, **options: Any) -> ModelResponse:
        response = await super().request(*arguments, **options)
        if response.finish_reason == "length":
            raise SealrunError(
                "The model's answer was cut short by its token limit, so none of it was used. Ask for less."
            )
        if response.finish_reason == "content_filter":
            raise SealrunError(
                "The model refused to answer, or its service filtered the answer, so none of it was used. "
                "Reword the request."
            )
        ending = (response.provider_details or {}).get("finish_reason")
        # The library takes none for "stop", but Ollama sends none when it gives up partway.
        if not ending:
            raise SealrunError(
                "The model's service did not say that the answer was finished, so none of it was used. "
                "Retry. If it never sends a finish_reason, ask an admin to upgrade or replace that service."
            )
        if ending not in _WHOLE:
            raise SealrunError(
                "The model's service ended the answer before it was finished, so none of it was used. "
                "Retry, or ask an admin to look at that service."
            )
        return response


async def consult(settings: Settings, question: Question) -> Answer:
    history: list[ModelMessage] = []
    for request, answer in question.history:
        history += [ModelRequest(parts=[UserPromptPart(request)]), ModelResponse(parts=[TextPart(answer)])]
    latest: Answer = await _run(settings, question.text, Answer, {}, INSTRUCTIONS, history)
    return latest


async def complete(settings: Settings, prompt: str, temperature: float, fields: Mapping[str, str]) -> Any:
    """For a flow's step: text, or an object with exactly these fields."""
    # Under aliases, since an author's names may be pydantic's own.
    declared: dict[str, Any] = {
        f"field{number}": (Any, Field(alias=name, description=about or None))
        for number, (name, about) in enumerate(fields.items())
    }
    form = create_model("Answer", **declared) if fields else None
    # Anthropic's API takes no temperature.
    options: ModelSettings = {"temperature": temperature} if settings.assistant_api == "openai" else {}
    answer = await _run(settings, prompt, form, options)
    return answer.model_dump(by_alias=True) if fields else answer


async def _run(
    settings: Settings,
    text: str,
    shape: type[BaseModel] | None,
    options: ModelSettings,
    instructions: str | None = None,
    history: Sequence[ModelMessage] = (),
) -> Any:
    # A redirect would carry the key and the draft to a host that nobody chose. The caller keeps the time.
    async with httpx2.AsyncClient(follow_redirects=False, timeout=None) as http:
        # Neither form needs tool calling. A local server holds even a small model to a native schema;
        # Anthropic's native schemas cannot leave `changes` open.
        is_openai = settings.assistant_api == "openai"
        form: Any = shape and (NativeOutput(shape, strict=False) if is_openai else PromptedOutput(shape))
        model = _WholeAnswersOnly(_model(settings, http))
        agent = Agent(model, instructions=instructions, output_type=form or str, retries=1)
        # A provider's own words are never passed on: some repeat the key.
        try:
            result = await agent.run(
                text, message_history=history, model_settings={"max_tokens": _ANSWER_TOKENS, **options}
            )
        except ModelHTTPError as error:
            remedy = _REMEDIES.get(error.status_code, "Retry, or ask an admin to look at that service.")
            raise SealrunError(f"The model's service answered HTTP {error.status_code}. {remedy}") from None
        except UnexpectedModelBehavior:
            raise SealrunError(
                "The model's answer was empty or not in the form asked for. Retry, or ask for less. If it "
                "always fails, ask an admin to check that the service follows its provider's format."
            ) from None
        except ModelAPIError:
            raise SealrunError(
                "The model's service could not be reached. Retry, or ask an admin to check assistant_url."
            ) from None
    return result.output


def _model(settings: Settings, http: httpx2.AsyncClient) -> Model:
    assert settings.assistant_model
    # Left out, the key and the address would be taken from variables meant for other programs.
    key = settings.assistant_key or "none"
    if settings.assistant_api == "anthropic":
        url = settings.assistant_url or "https://api.anthropic.com"
        anthropic = AsyncAnthropic(api_key=key, base_url=url, http_client=http, max_retries=0)
        return AnthropicModel(
            settings.assistant_model, provider=AnthropicProvider(anthropic_client=anthropic)
        )
    url = settings.assistant_url or "https://api.openai.com/v1"
    openai = AsyncOpenAI(api_key=key, base_url=url, http_client=http, max_retries=0)
    return OpenAIChatModel(settings.assistant_model, provider=OpenAIProvider(openai_client=openai))
