"""An app's variables, as its code reads them."""

from collections.abc import Iterator, Mapping


class EnvironmentVariables(Mapping[str, str]):
    """`env.NAME`, `env.get("NAME", default)`, `"NAME" in env`. Printing it shows only names."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values

    def __getattr__(self, name: str) -> str:
        if name != "_values" and name in self._values:
            return self._values[name]
        raise AttributeError(
            f"The variable {name} is not among the app's, is outside this tool's namespaces, "
            "or refers to an environment variable that is not set."
        )

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def keys(self) -> list[str]:  # type: ignore[override]  # a list, which a tool can return
        return list(self._values)

    def __repr__(self) -> str:
        return f"EnvironmentVariables({', '.join(self._values)})"
