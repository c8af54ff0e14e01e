import pytest

from agenticai_core.designtime.models import LlmModel
from tests.support.apps import User
from tests.support.vendor import Vendor


class Streaming(User):
    """A user whose `chat` and `confirm` are streamed."""

    async def _last(self, events):
        return [event async for event in events][-1].result

    def chat(self, message, **options):
        return self._last(self.runtime.stream.chat(message=message, **self.options | options))

    def confirm(self, asked):
        confirm = self.runtime.stream.confirm
        return self._last(confirm(confirmation_id=asked.confirmation.id, **self.options))


@pytest.fixture
def vendor(server):
    return Vendor(server)


@pytest.fixture(params=[User, Streaming], ids=["whole", "streamed"])
def user_of(request, start, vendor):
    """A user of an app on one of the vendor's models. `llm` holds more fields of that."""

    async def user_of(provider, name, *tools, llm=None, **options):
        model = LlmModel(provider=provider, model=name, **llm or {})
        options = {"ai_model": model, "model": None, "env": vendor.env} | options
        return request.param(await start(*tools, **options))

    return user_of
