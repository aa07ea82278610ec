"""Carrying out one step against the real world. Each returns the event that says how it went."""

from headrace.events import Payload
from headrace.events.context import ContextCompacted
from headrace.events.memory import DistillationFailed
from headrace.events.steps import (
    OUTAGE_KINDS,
    Answer,
    AttachmentSaved,
    ModelAnswered,
    ModelFailed,
    ToolFailed,
    ToolFinished,
    ToolStarted,
)
from headrace.tools import RetryLater, ToolContext
from headrace_agent.attachments import Attachments
from headrace_agent.backoff import backoff_ms
from headrace_agent.core.budgets import daily_excess
from headrace_agent.core.prompting import summary_request, thinking_request
from headrace_agent.core.request import Request
from headrace_agent.core.sizes import text_tokens, tokens_of
from headrace_agent.core.state import Call
from headrace_agent.core.work import Compact, Distil, FetchAttachment, RunTool, Step, Think
from headrace_agent.identity.briefing import Briefer
from headrace_agent.identity.profiles import Profiles
from headrace_agent.memory.distilling import distil
from headrace_agent.models import ModelError, Models
from headrace_agent.runner import Runner
from headrace_agent.scopes import Scopes
from headrace_agent.session_tools.caller import CALLER, Caller
from headrace_agent.tools import Toolbox, ToolResult, Workspaces

MAX_TOOL_ATTEMPTS = 5
MAX_TOOL_WAIT_SECONDS = 3600
# A summary of next to nothing may well be the longer of the two.
ALWAYS_SHORT_SUMMARY_TOKENS = 200

UNKNOWN_OUTCOME = (
    "The worker stopped while this call was running, so its outcome is unknown: it may or may not have "
    "taken effect. It was not run again. Check before you repeat it."
)


class Performer:
    def __init__(
        self,
        models: Models,
        toolbox: Toolbox,
        workspaces: Workspaces,
        profiles: Profiles,
        attachments: Attachments,
        scopes: Scopes,
        briefer: Briefer,
    ) -> None:
        self._models, self._toolbox, self._workspaces = models, toolbox, workspaces
        self._profiles, self._attachments, self._scopes = profiles, attachments, scopes
        self._briefer = briefer

    async def perform(self, runner: Runner, step: Step) -> Payload:
        match step:
            case Think():
                return await self._think(runner, step)
            case RunTool():
                return await self._run_tool(runner, step)
            case Compact():
                return await self._compact(runner, step)
            case Distil():
                return await distil(self._models, runner, step)
            case FetchAttachment():
                return await self._attachments.fetch(runner, step)

    def breakdown(self, runner: Runner, step: Step) -> Payload:
        fault = "an internal error, which is in the log"
        match step:
            case Think() | Compact():
                return _model_failure(runner, step, ModelError("rejected", fault), 0)
            case RunTool():
                return _finished(runner, step, ToolResult(f"Error: {fault}", is_error=True), 0)
            case Distil():
                return DistillationFailed(model=step.model, message=fault)
            case FetchAttachment():
                return AttachmentSaved(index=step.index, description=f"a file was lost to {fault}")

    async def _think(self, runner: Runner, step: Think) -> Payload:
        await runner.windows.closed(step.cause)
        profile = self._profiles.of(runner.session.agent_path)
        if (view := await self._scopes.view(runner.session.scope)) and (
            excess := daily_excess(runner.session, view.spent_today, runner.clock(), profile.rules.limits)
        ):
            return excess
        if briefing := await self._briefer.news(runner.session, view, step.model):
            return briefing
        profile = self._profiles.of(runner.session.agent_path)
        runner.journal.keep_prompt(profile.prompt_hash, profile.stored_prompt)
        request = thinking_request(runner.session, profile.prompt, step)
        after = runner.draft_after = runner.session.offset
        draft = runner.draft = []

        def show(text: str) -> None:
            draft.append(text)
            runner.journal.show_token(runner.path, after, text)

        await runner.journal.cleared_to_act()
        started = runner.clock()
        try:
            answer = await self._models.answer(request, show)
        except ModelError as error:
            return _model_failure(runner, step, error, tokens_of(request.messages))
        finally:
            draft.clear()
        return ModelAnswered(
            **vars(answer),
            prompt=profile.prompt_hash,
            room_tokens=step.room_tokens,
            duration_ms=runner.clock() - started,
        )

    async def _compact(self, runner: Runner, step: Compact) -> Payload:
        request = summary_request(runner.session, step)
        await runner.journal.cleared_to_act()
        started = runner.clock()
        try:
            answer = await self._models.answer(request, lambda _: None)
        except ModelError as error:
            return _model_failure(runner, step, error, tokens_of(request.messages))
        if fault := _summary_fault(answer, request):
            failure = _model_failure(runner, step, ModelError("unusable", fault), tokens_of(request.messages))
            return failure.model_copy(update={"usage": answer.usage})
        return ContextCompacted(
            summary=answer.text, model=answer.model, usage=answer.usage, duration_ms=runner.clock() - started
        )

    async def _run_tool(self, runner: Runner, step: RunTool) -> Payload:
        call = _call(runner, step)
        request = call.request
        rule = runner.rules.tools[request.name]
        if call.has_started and not rule.rerunnable:
            return ToolFinished(
                index=step.index,
                call_id=request.id,
                name=request.name,
                output=UNKNOWN_OUTCOME,
                outcome="unknown",
            )
        if not rule.read_only:
            start = ToolStarted(
                index=step.index, call_id=request.id, name=request.name, is_rerunnable=rule.rerunnable
            )
            runner.append(start, step.cause)
            await runner.journal.cleared_to_act()
        session, caller = runner.session, Caller(runner, step)
        CALLER.set(caller)
        context = ToolContext(
            path=runner.path,
            caller=caller.turn.caller,
            scope=session.scope,
            idempotency_key=caller.key,
            workspace=self._workspaces.folder(session.scope),
            max_output_chars=step.max_output_chars,
        )
        started = runner.clock()
        try:
            result = await self._toolbox.run(request.name, request.arguments, context)
        except RetryLater as retry:
            if call.failures + 1 < MAX_TOOL_ATTEMPTS and (retry.after_seconds or 0) <= MAX_TOOL_WAIT_SECONDS:
                return ToolFailed(
                    index=step.index,
                    call_id=request.id,
                    name=request.name,
                    message=retry.message,
                    retry_at=runner.clock() + backoff_ms(call.failures, retry.after_seconds),
                )
            result = ToolResult(f"Error: {retry.message} (tried {call.failures + 1} times)", is_error=True)
        return _finished(runner, step, result, runner.clock() - started)


def _call(runner: Runner, step: RunTool) -> Call:
    assert runner.session.turn
    return runner.session.turn.calls[step.index]


def _finished(runner: Runner, step: RunTool, result: ToolResult, duration_ms: int) -> ToolFinished:
    request = _call(runner, step).request
    return ToolFinished(
        index=step.index,
        call_id=request.id,
        name=request.name,
        output=result.output,
        outcome="error" if result.is_error else "ok",
        images=result.images,
        duration_ms=duration_ms,
    )


def _model_failure(
    runner: Runner, step: Think | Compact, error: ModelError, message_tokens: int
) -> ModelFailed:
    trouble = runner.session.attempts.troubles.get(step.model)
    is_transient = error.kind in (*OUTAGE_KINDS, "unusable")
    pause_ms = backoff_ms(trouble.count if trouble else 0, error.retry_after_seconds) if is_transient else 0
    return ModelFailed(
        model=step.model,
        kind=error.kind,
        message=error.message,
        retry_at=runner.clock() + pause_ms,
        compacting=isinstance(step, Compact),
        message_tokens=message_tokens,
    )


def _summary_fault(answer: Answer, request: Request) -> str | None:
    if answer.cut_off or not answer.text.strip():
        return "the summary was empty or cut off"
    if text_tokens(answer.text) > max(ALWAYS_SHORT_SUMMARY_TOKENS, tokens_of(request.messages) * 3 // 4):
        return "the summary saved too little"
    return None
