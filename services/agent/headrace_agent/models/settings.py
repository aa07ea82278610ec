from pydantic import Field

from headrace.settings import CommaList, Environment

MIN_CONTEXT_TOKENS = 1024


class ModelSettings(Environment):
    model: str | None = None
    fallback_models: CommaList = ()
    transcription_model: str | None = None
    context_tokens: int | None = Field(None, ge=MIN_CONTEXT_TOKENS)
    always_litellm: bool = False
    # Generous, because a model that hides its reasoning is silent while it thinks.
    first_token_seconds: float = Field(300, gt=0, allow_inf_nan=False)
    stream_idle_seconds: float = Field(180, gt=0, allow_inf_nan=False)
