"""An app's variables: their values, which tools can read them, and which are secret."""

from collections.abc import Iterable, Iterator

from onceward._base.suggestions import unknown_name
from onceward.app.app_fields import AppFields
from onceward.app.tool import Tool
from onceward.app.variable import FROM_ENVIRONMENT, AppVariable, reference_in, resolved
from onceward.definition.variables import Env

DEFAULT = "default"
"""The namespace that every tool sees."""


class Variables:
    """An app's variables, with their references to the environment resolved."""

    def __init__(self, app: AppFields, env: Env) -> None:
        self._app = app
        found = ((each.name, resolved(each.value, env)) for each in app.app_variables)
        self.values = {name: value for name, value in found if value is not None}

    @property
    def secrets(self) -> list[str]:
        secured = (each.name for each in self._app.app_variables if each.is_secured)
        return [secret for name in secured if (secret := self.values.get(name, "").strip())]

    @property
    def for_prompts(self) -> dict[str, str]:
        """Each variable's text in a prompt, which is empty if it is secured or unset."""
        return {
            each.name: "" if each.is_secured else self.values.get(each.name, "")
            for each in self._app.app_variables
        }

    def by_tool(self, tools: Iterable[Tool]) -> dict[str, dict[str, str]]:
        """Return the variables that each tool can read, by the tool's name.

        A tool that lists no namespaces has no entry. It reads the entry "", which has them all.
        """
        narrowed = {tool.name: self._within(tool.namespaces) for tool in tools if tool.namespaces}
        return {"": self.values} | narrowed

    def problems(self, tools: Iterable[Tool]) -> Iterator[str]:
        """Yield a message for each unknown namespace that a variable or a tool names."""
        variables = self._app.app_variables
        declared = [each.name for each in self._app.app_namespaces]
        known = {DEFAULT, *(declared or (name for each in variables for name in each.namespaces))}
        users: list[tuple[str, Iterable[AppVariable | Tool]]] = [
            ("Variable", variables),
            ("Tool", tools),
        ]
        for kind, each in ((kind, each) for kind, group in users for each in group):
            for name in sorted({*(each.namespaces or ())} - known):
                yield f"{kind} {each.name}: {unknown_name('namespace', name, known)}"

    def _within(self, namespaces: list[str]) -> dict[str, str]:
        return {
            each.name: self.values[each.name]
            for each in self._app.app_variables
            if each.name in self.values
            and (not each.namespaces or {DEFAULT, *namespaces} & {*each.namespaces})
        }


def without_secret(variable: AppVariable) -> AppVariable:
    """Replace a secret that is written in the code with a reference, so that it is not saved.

    The reference names the environment variable that has the same name as the app's variable.
    """
    if variable.is_secured and not reference_in(variable.value):
        return variable.model_copy(update={"value": FROM_ENVIRONMENT + variable.name})
    return variable
