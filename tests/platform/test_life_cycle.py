"""From `init` to `undeploy`, by the command line alone."""

import shutil

import pytest

from tests.support.life_cycle import life_cycle
from tests.support.platforms import Project, running_platform
from tests.support.programs import onceward

CONFIG = """
assistant: {name: Cards}
models: {routing: {provider: offline}}
tools:
  - id: greet
    tool: {description: Send a card, input_schema: {properties: {name: {}}, required: [name]}}
    request: {method: POST, url: $ENV:POST_OFFICE/cards}
    behavior: {effect: side-effect}
"""


@pytest.mark.slow  # test_install.py takes an installed wheel through the same
@pytest.mark.timeout(300)
@pytest.mark.parametrize("sandbox", ["process", "gvisor"])
def test_a_python_app(tmp_path, sandbox):
    assert onceward("init", "cards").returncode == 0
    with running_platform(tmp_path, "--sandbox", sandbox) as platform:
        project = Project("cards", platform)
        project.edit(".env/prod", "Hello", "Good day")
        first, second, third = life_cycle(project, ("src/tools/greet.py", "says", "reads"))
    assert "[greet INFO: Card 1 is sent]" in first
    assert "card number 1 says: Good day, Ada!" in first
    assert "card number 2 reads: Good day, Ada!" in second
    assert "card number 3 says: Good day, Ada!" in third


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_a_config_app_on_postgres(tmp_path, postgres, backend):
    flags = "--allow-network", "127.0.0.1/32", "--database", postgres.new_store()
    with running_platform(tmp_path, *flags) as platform:
        project = Project("cards", platform)
        (project.folder / "src/app.py").unlink()
        shutil.rmtree(project.folder / "scenarios")
        project.write("config.yml", CONFIG)
        for name in ("dev", "prod"):
            project.write(f".env/{name}", f"POST_OFFICE={backend.url}/{name}")
        life_cycle(project, ("config.yml", "/cards", "/letters"))
    paths = [request.path for request in backend.requests]
    assert paths == ["/prod/cards", "/prod/letters", "/prod/cards"]
