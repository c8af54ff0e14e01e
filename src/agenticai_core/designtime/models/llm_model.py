"""A second import path for `onceward.app.llm_model`, with its builders."""

from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from onceward.app.llm_model import LlmModel, LlmModelConfig
from onceward.definition.settings import ProfileOverrides

__all__ = ["LlmModel", "LlmModelBuilder", "LlmModelConfig", "LlmModelConfigBuilder"]


class LlmModelConfigBuilder(Builder):
    """Collects the arguments for `LlmModelConfig(**builder.build())`."""

    set_temperature = Sets[float]()
    set_max_tokens = Sets[int]()
    set_top_p = Sets[float]()
    set_top_k = Sets[int]()
    set_frequency_penalty = Sets[float]()
    set_presence_penalty = Sets[float]()


class LlmModelBuilder(Builder):
    """Collects the arguments for `LlmModel(**builder.build())`."""

    set_model = Sets[str]()
    set_provider = Sets[str]()
    set_connection_name = Sets[str]()
    set_max_timeout = Sets[str | float]()
    set_max_iterations = Sets[str | int]()
    set_profile = Sets[ProfileOverrides]()
    set_fallback = Adds[LlmModel]("fallbacks")
    set_model_config = Sets[LlmModelConfig]("modelConfig")
