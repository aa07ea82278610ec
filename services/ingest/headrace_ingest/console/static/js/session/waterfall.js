import { el } from "../dom.js";
import { counted, dollars, duration, number } from "../format.js";
import { icon } from "../icons.js";
import { sessionLink } from "../links.js";

// How much of the width is left for steps that have not ended.
const RUNNING_SHARE = 0.15;

const tokensOf = ({ usage }) => (usage ? usage.input_tokens + usage.output_tokens : 0);
const costOf = ({ usage }) => usage?.cost_usd ?? 0;
const sum = (steps, measure) => steps.reduce((total, step) => total + measure(step), 0);

/** `turn.isUnfolded` keeps the user's choice from one drawing to the next. */
export function waterfall(turn, steps, isLatest, inspect) {
  const start = Math.min(...steps.map((step) => step.start));
  const elapsed = Math.max(...steps.map((step) => step.end ?? step.start)) - start;
  const span = Math.max(1, elapsed) / (steps.some((step) => step.end === null) ? 1 - RUNNING_SHARE : 1);
  const [retries, tokens, cost] = [(step) => step.kind === "retry", tokensOf, costOf].map((measure) =>
    sum(steps, measure),
  );
  const details = el(
    "details.waterfall",
    el(
      "summary",
      { onclick: () => unfold((turn.isUnfolded = !details.open)) },
      icon("chevron"),
      el("strong", counted(steps.length - retries, "step")),
      el("span", duration(elapsed)),
      retries > 0 && el("span.warn", counted(retries, "retry", "retries")),
      tokens > 0 && el("span", counted(tokens, "token")),
      cost > 0 && el("span", dollars(cost)),
    ),
  );
  function unfold(isOpen) {
    if (isOpen && details.children.length === 1)
      details.append(...steps.map((step) => row(step, start, span, inspect)));
  }
  unfold((details.open = turn.isUnfolded ?? isLatest));
  return details;
}

function row(step, start, span, inspect) {
  const isRunning = step.end === null;
  const length = Math.max(0, (step.end ?? start + span) - step.start);
  const place = { "--from": (step.start - start) / span, "--length": length / span };
  const line = el(
    `button.step.${step.kind}.${isRunning ? "running" : ""}`,
    { onclick: () => inspect(step.event), "data-offset": step.event.offset },
    el("span.what", el("strong", step.name), " ", el("span.muted", step.detail)),
    el("span.track", el("span.span", place)),
    el("span.figure", isRunning ? "…" : duration(length)),
    el("span.figure.extra", tokensOf(step) > 0 && `${number(tokensOf(step))} tok`),
    el("span.figure.extra", costOf(step) > 0 && dollars(costOf(step))),
  );
  return step.child
    ? el("", line, el("a.child", { href: sessionLink(step.child) }, `↳ ${step.child}`))
    : line;
}
