"""A second import path for `onceward.app.features`, with its builders."""

from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from onceward.app.features import (
    AppConfigurations,
    Attachments,
    DynamicConfig,
    ExternalAgent,
    FillerMessageMode,
    FillerMessages,
    StaticConfig,
    StaticMessage,
)

__all__ = [
    "AppConfigurations",
    "AppConfigurationsBuilder",
    "DynamicConfig",
    "FillerMessageMode",
    "FillerMessages",
    "FillerMessagesBuilder",
    "StaticConfig",
    "StaticConfigBuilder",
]


class StaticConfigBuilder(Builder):
    """Collects the arguments for `StaticConfig(**builder.build())`."""

    set_messages = Sets[list[StaticMessage]]()
    add_message = Adds[StaticMessage]("messages")


class FillerMessagesBuilder(Builder):
    """Collects the arguments for `FillerMessages(**builder.build())`."""

    set_enabled = Sets[bool]()
    set_initial_delay = Sets[int]()
    set_interval_duration = Sets[int]()
    set_max_message_count = Sets[int]()
    set_mode = Sets[FillerMessageMode | str]()
    set_static_config = Sets[StaticConfig]()
    set_dynamic_config = Sets[DynamicConfig]()


class AppConfigurationsBuilder(Builder):
    """Collects the arguments for `AppConfigurations(**builder.build())`."""

    set_streaming = Sets[bool]()
    set_attachments = Sets[Attachments]()
    set_external_agent = Sets[ExternalAgent]()
    set_filler_messages = Sets[FillerMessages]()
