import { randomId, say } from "../api.js";
import { complain, el, toast } from "../dom.js";
import { icon, labelled } from "../icons.js";

const MAX_ROWS = 8;
const CHATS = /^\/(telegram|slack)\//;

// What was typed and not sent, by path.
const unsent = new Map();

export function composer(path, onSent) {
  const hasKeyboard = matchMedia("(hover: hover)").matches;
  const box = el("textarea", {
    placeholder: "Message the agent, or /help",
    "aria-label": "Message",
    oninput: changed,
    onkeydown: keyDown,
  });
  // Sending the same text again after a failure uses the same key, so it counts once.
  let failed = null;

  function changed() {
    unsent.set(path, box.value);
    box.rows = Math.min(MAX_ROWS, box.value.split("\n").length);
  }

  function keyDown(event) {
    if (hasKeyboard && event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
  }

  async function submit(event) {
    event.preventDefault();
    const text = box.value.trim();
    if (!text) return;
    const key = failed?.text === text ? failed.key : randomId(16);
    box.value = "";
    changed();
    onSent();
    try {
      if (!(await say(path, text, key))) toast("Your message is stored. No agent has taken it yet.");
      failed = null;
    } catch (error) {
      failed = { text, key };
      box.value = `${text}\n${box.value}`.trim();
      changed();
      complain(error);
    }
  }

  box.value = unsent.get(path) ?? "";
  changed();
  if (hasKeyboard) queueMicrotask(() => document.activeElement.matches("input") || box.focus());
  return el(
    "form.composer",
    { onsubmit: submit },
    el(".box", box, el("button.primary", labelled("Send"), icon("send"))),
    CHATS.test(path) && el("p.muted", "The agent's answer also goes to this session's chat."),
  );
}
