"""Writes an imported config as YAML that is easy to edit by hand."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.representer import RoundTripRepresenter

from onceward._base.json_values import dumps
from onceward.config.openapi.importer import Imported

FITS_A_LINE = 60

_MODELS = """
# Name a model here. Without one, `onceward chat` takes it from the environment.
# models:
#   routing: {provider: openai, model: gpt-5.4-mini, api_key: $ENV:OPENAI_API_KEY}
"""


class _Representer(RoundTripRepresenter):
    """Writes None as `null`, because an empty value looks like an oversight."""


_Representer.add_representer(
    type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
)


def as_yaml(result: Imported) -> str:
    """Return the text of a `config.yml`, with the import's notes as comments at the top."""
    config = dict(result.config)
    tools = [_dumped([tool]) for tool in config.pop("tools")]
    shared = f"\n{_dumped({'schemas': each})}" if (each := config.pop("schemas", None)) else ""
    notes = "".join(f"# {''.join(filter(str.isprintable, note))}\n" for note in result.notes)
    listed = "tools:\n" + "\n".join(tools) if tools else "tools: []\n"
    return f"{notes}\n{_dumped(config)}{_MODELS}\n{listed}{shared}".lstrip()


def _dumped(value: Any) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 100
    yaml.Representer = _Representer
    yaml.dump(_styled(value, 0), text)
    return re.sub(" +\n", "\n", text.getvalue())


def _styled(value: Any, depth: int) -> Any:
    """Return a copy in which short nested values are written on one line.

    The copy shares no objects, so the YAML contains no aliases.
    """
    styled: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        styled = CommentedMap({key: _styled(item, depth + 1) for key, item in value.items()})
    elif isinstance(value, list):
        styled = CommentedSeq(_styled(item, depth + 1) for item in value)
    else:
        return value
    if depth > 2 and len(dumps(value)) <= FITS_A_LINE:
        styled.fa.set_flow_style()
    return styled
