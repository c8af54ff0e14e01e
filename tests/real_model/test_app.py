from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from agenticai_core.designtime.models import Agent, App, LlmModel, LlmModelConfig, Prompt
from benchmarks.real_model import REQUESTS, measure
from tests.support.apps import User

pytestmark = pytest.mark.heavy


def app(*tools):
    settings = LlmModelConfig(temperature=0, max_tokens=80)
    llm = LlmModel(model="smollm2", provider="Open AI", modelConfig=settings, max_timeout="5 mins")
    prompt = Prompt(system="You are a helpful assistant.")
    return App(
        name="Real", agents=[Agent(name="Helper", llm_model=llm, prompt=prompt, tools=tools)]
    )


async def test_a_real_model_streams_through_an_app(start, small_model):
    runtime = await start(app(), model=None, env={"OPENAI_BASE_URL": f"{small_model}/v1"})
    stream = runtime.stream.chat(session_id="s1", message="What is the capital of France?")
    *pieces, last = [event async for event in stream]
    assert len(pieces) > 1
    assert "".join(piece.text for piece in pieces) == last.result.message
    assert "Paris" in last.result.message


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_a_real_model_takes_the_readmes_app_to_one_payment(large_model):
    endings = await measure(large_model, REQUESTS)
    assert any(how.startswith("paid once") for how in endings), endings


async def test_a_real_model_gives_a_typed_answer(start, small_model):
    class Capital(BaseModel):
        country: Literal["France", "Spain"]
        city: Annotated[str, Field(max_length=20)]

    typed = app()
    typed.agents[0].output_type = Capital
    user = User(await start(typed, model=None, env={"OPENAI_BASE_URL": f"{small_model}/v1"}))
    result = await user.chat("What is the capital of France?")
    assert (result.meta.typed, set(result.data)) == (True, {"country", "city"}), result
