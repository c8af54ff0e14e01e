"""An app's variables, as its code reads them."""

from collections.abc import Iterator, Mapping


class EnvironmentVariables(Mapping[str, str]):
    """A read-only mapping of the app's variables.

    Read a variable as `env.NAME`, `env["NAME"]` or `env.get("NAME", default)`, and test for it with
    `"NAME" in env`. For a variable that is missing, `env.NAME` raises an AttributeError. Printing
    the mapping shows only the names, never the values.
    """

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values

    def __getattr__(self, name: str) -> str:
        if name != "_values" and name in self._values:
            return self._values[name]
        raise AttributeError(
            f"The variable {name} is not declared by the app, is outside this tool's namespaces, "
            "or refers to an environment variable that is not set."
        )

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def keys(self) -> list[str]:  # type: ignore[override]
        """Return the names as a list, which unlike a view can be returned from a tool."""
        return list(self._values)

    def __repr__(self) -> str:
        return f"EnvironmentVariables({', '.join(self._values)})"
