"""A second import path for `onceward.app.app`, with its builders."""

from collections.abc import Sequence

from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from onceward.app.agent import Agent
from onceward.app.app import App
from onceward.app.app_fields import Lifespan, OrchestratorType
from onceward.app.features import AppConfigurations
from onceward.app.icon import Icon
from onceward.app.llm_model import LlmModel
from onceward.app.memory_store import MemoryStore
from onceward.app.namespace import AppNamespace
from onceward.app.prompt import Prompt
from onceward.app.variable import AppVariable

__all__ = ["App", "AppBuilder", "AppConfigBuilder", "OrchestratorType"]

App._aliases["configurations"] = "app_configuration"
App.configurations = property(lambda app: app.app_configuration)  # type: ignore[attr-defined]


class AppBuilder(Builder):
    """Collects the arguments for `App(**builder.build())`."""

    set_name = Sets[str]()
    set_id = Sets[str]()
    set_description = Sets[str]()
    set_orchestrator_type = Sets[OrchestratorType | str]("orchestrationType")
    set_ai_model = Sets[LlmModel]()
    set_prompt = Sets[Prompt]()
    set_agents = Sets[Sequence[Agent]]()
    set_agent = Adds[Agent]("agents")
    set_memory_stores = Sets[Sequence[MemoryStore]]()
    set_memory_store = Adds[MemoryStore]("memory_stores")
    set_app_namespaces = Sets[Sequence[AppNamespace]]()
    set_app_namespace = Adds[AppNamespace]("app_namespaces")
    set_app_variables = Sets[Sequence[AppVariable]]()
    set_app_variable = Adds[AppVariable]("app_variables")
    set_app_configuration = Sets[AppConfigurations]()
    set_app_icon = Sets[Icon]()
    set_lifespan = Sets[Lifespan]()
    set_configurations = Sets[AppConfigurations]("app_configuration")


AppConfigBuilder = AppBuilder
