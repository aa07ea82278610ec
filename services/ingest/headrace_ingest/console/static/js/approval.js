import { append } from "./api.js";
import { button, el, toast } from "./dom.js";
import { dateAndTime } from "./format.js";

// Characters that hide or reorder text must not disguise what is being approved.
const INVISIBLE = /(?![\n\t])[\p{Cc}\p{Cf}]/gu;
const visible = (text) => text.replace(INVISIBLE, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);

export function approvalCard(path, approval, { where, onDecided } = {}) {
  const decide = (approved) => async () => {
    const decision = { approval_id: approval.approval_id, approved, by: "console" };
    if (!(await append(path, "approval.decided", decision))) toast("Stored. No agent has taken it yet.");
    await onDecided?.();
  };
  return el(
    ".approval",
    el("p", "May the agent run ", el("code", approval.name), where && [" in ", where], "?"),
    el("pre", visible(approval.arguments)),
    el(
      ".actions",
      button(".primary", decide(true), "Approve"),
      button("", decide(false), "Deny"),
      el("span.muted", `Expires ${dateAndTime(approval.expires_at)}`),
    ),
  );
}
