"""The agent's part of `headrace doctor`: models and the sandbox."""

from collections.abc import AsyncIterator

from headrace.diagnosis import Finding, Patient, attempt
from headrace.errors import HeadraceError
from headrace.settings import load
from headrace_agent.core.request import Prompt, Request, UserMessage
from headrace_agent.identity.agents import Agents
from headrace_agent.models import ModelError, Models, ModelSettings, choose_models
from headrace_agent.models.routes import DEMO
from headrace_agent.sandbox.shell import Shell

_TRIAL = (UserMessage("Answer with the word OK."),)
_FIXES = {
    "denied": "Check the provider's key, and that its account has credit.",
    "rate_limited": "Wait, or raise the account's limits. HEADRACE_FALLBACK_MODELS covers such times.",
    "unavailable": "Check the network, the base URL, and the provider's status page.",
}
_FIX_NAME = "Check HEADRACE_MODEL and the provider's key; docs/models.md lists the names."
_FIX_SANDBOX = "Install bubblewrap and allow user namespaces, or use Linux 6.2 or later, which has Landlock."


async def examine(patient: Patient) -> AsyncIterator[Finding]:
    try:
        settings = load(ModelSettings)
        agents = Agents(patient.config, choose_models(settings))
    except HeadraceError as error:
        yield Finding("model", "failed", str(error), _FIX_NAME)
    else:
        for name in dict.fromkeys(name for names in agents.models.values() for name in names):
            yield await attempt("model", _model(name, settings, patient), _FIXES["unavailable"])
    yield await attempt("sandbox", _sandbox(patient), f"Correct [sandbox] in headrace.toml. {_FIX_SANDBOX}")


async def _model(name: str, settings: ModelSettings, patient: Patient) -> Finding:
    if name == DEMO:
        fix = "Set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY for a real one."
        return Finding("model", "warning", "the scripted demo model answers", fix)
    if not patient.may_call_models:
        return Finding("model", "ok", f"{name} is set up, and was not called")
    async with Models(settings, [name]) as models:
        try:
            await models.answer(Request(name, Prompt("Be brief."), "", _TRIAL), lambda _: None)
        except ModelError as error:
            return Finding("model", "failed", f"{name}: {error}", _FIXES.get(error.kind, _FIX_NAME))
    return Finding("model", "ok", f"{name} answers")


async def _sandbox(patient: Patient) -> Finding:
    shell = Shell(patient.settings, patient.config)
    outcome = await shell.choose_backend()
    if shell.confined:
        return Finding("sandbox", "ok", f"bash is confined by {outcome}")
    if shell.options.backend == "none":
        return Finding("sandbox", "warning", "bash is not confined", "Remove `backend` from [sandbox].")
    return Finding("sandbox", "warning", f"none works, so bash needs approval ({outcome})", _FIX_SANDBOX)
