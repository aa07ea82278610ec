"""What the agent can do. This package runs one call; order, retries and approvals belong to the core."""

from headrace_agent.tools.confined import read_file, save_file
from headrace_agent.tools.definition import Policy, Tool, ToolResult
from headrace_agent.tools.functions import function_tool
from headrace_agent.tools.images import model_image
from headrace_agent.tools.toolbox import Toolbox
from headrace_agent.tools.workspaces import Workspaces

__all__ = [
    "Policy",
    "Tool",
    "ToolResult",
    "Toolbox",
    "Workspaces",
    "function_tool",
    "model_image",
    "read_file",
    "save_file",
]
