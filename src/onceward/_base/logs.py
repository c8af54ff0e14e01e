"""The logger that the runtime reports its own problems to."""

import logging

log = logging.getLogger("agent_runtime")
