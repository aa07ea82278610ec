"""A strict, scripted model server that speaks the OpenAI, Anthropic and Google wire formats."""

from tests.fakes.model.script import Call, Fault, ModelRequest, Reply, Script, in_order
from tests.fakes.model.server import FakeModel

__all__ = ["Call", "FakeModel", "Fault", "ModelRequest", "Reply", "Script", "in_order"]
