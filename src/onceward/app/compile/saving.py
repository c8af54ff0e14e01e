"""The saved form of an `App`: JSON that describes it fully without its code or its secrets."""

from pathlib import Path

from onceward._base.json_values import Json
from onceward.app.app_fields import AppFields
from onceward.app.compile import team
from onceward.app.compile.features import without_key
from onceward.app.compile.toolset import Toolset
from onceward.app.compile.variables import without_secret
from onceward.errors import config_error


def saved(app: AppFields, root: Path = Path()) -> Json:
    """Return the app as JSON with every tool's schema and guards, and without its secrets.

    The platform can load this form without importing the app's code.
    """
    if problems := (tools := Toolset(app, root)).problems:
        raise config_error(problems)
    return spelled_out(app, tools)


def spelled_out(app: AppFields, tools: Toolset) -> Json:
    """Return the saved form of an app whose tools have already been gathered."""
    agents = [
        agent.model_copy(update={"tools": [tools.tools.get(t.name, t) for t in agent.tools]})
        for agent in app.agents
    ]
    listed = {tool.name for agent in agents for tool in agent.tools}
    known = {tool.name: tool for tool in app.tools} | tools.tools
    others = [tool for name, tool in known.items() if name not in listed]
    variables = list(map(without_secret, app.app_variables))
    update: Json = {"agents": agents, "tools": others, "app_variables": variables}
    update["session"] = team.session_of(app)
    config = without_key(app.app_configuration)
    return app.model_copy(update=update | {"app_configuration": config}).to_dict()
