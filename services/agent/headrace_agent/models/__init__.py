"""Talks to models. A call is one attempt: retries, fallback and compaction are durable steps of the core."""

from headrace_agent.models.client import Models
from headrace_agent.models.failures import ModelError
from headrace_agent.models.routes import check_model, choose_models
from headrace_agent.models.settings import ModelSettings

__all__ = ["ModelError", "ModelSettings", "Models", "check_model", "choose_models"]
