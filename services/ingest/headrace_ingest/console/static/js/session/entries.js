// What each event looks like in the conversation. Most have no entry: they are steps, or bookkeeping.

import { say } from "../api.js";
import { button, el } from "../dom.js";
import { clipped, dateAndTime, timeOfDay } from "../format.js";
import { sessionLink } from "../links.js";
import { markdown } from "../markdown.js";
import { isTaskFor } from "./turns.js";

const MAX_MESSAGE_CHARS = 20_000;

export function entry(event, inspect) {
  const { payload } = event;
  const stamp = (who) =>
    el(
      "button.stamp",
      { onclick: () => inspect(event), title: `${dateAndTime(event.time)}. Inspect, or fork from here.` },
      [who, timeOfDay(event.time), `#${event.offset}`].filter(Boolean).join(" · "),
    );
  const place = { "data-offset": event.offset };
  const input = (text, who) =>
    el(".message.from-user", place, el(".bubble", clipped(text, MAX_MESSAGE_CHARS)), stamp(who));
  const reply = (...more) =>
    payload.text || more.length
      ? el(".message.from-agent", place, markdown(payload.text), more, stamp())
      : null;
  const notice = (kind, ...content) => el(`.notice.${kind}`, place, el("span", content));

  switch (event.type) {
    case "message.received":
      return input(
        [payload.text, ...payload.attachments.map(({ name }) => `[${name}]`)].join("\n").trim(),
        payload.speaker || payload.sender,
      );
    case "command.received":
      return input(`/${payload.name} ${payload.argument}`.trim(), payload.sender);
    case "agent.triggered":
      return input(payload.text, "automatic event");
    case "task.delegated":
      return isTaskFor(event) ? input(payload.text, "parent agent") : null;
    case "turn.completed":
    case "command.answered":
    case "question.asked":
      return reply();
    case "reply.requested":
      return reply(...payload.files.map(({ name }) => el("code", name)), choices(event));
    case "turn.failed":
    case "session.paused":
      return notice("error", payload.text);
    case "reply.failed":
      return notice("error", `The reply was not delivered: ${payload.reason}`);
    case "turn.cancelled":
      return notice("", "Stopped");
    case "turn.resumed":
      return notice("", "Another worker took over");
    case "schedule.fired":
      return notice("", `Schedule ${payload.id} came due`);
    case "heartbeat.started":
      return notice("", "Heartbeat check-in");
    case "context.cleared":
      return notice("", "New conversation");
    case "session.forked":
      return notice(
        "",
        "Forked from ",
        el("a", { href: sessionLink(payload.source, event.cause) }, `${payload.source} #${event.cause}`),
      );
    case "session.imported":
      return notice("", "Imported");
    case "session.erased":
      return notice("", "The history was erased");
    default:
      return null;
  }
}

/** Each button shows the command that it sends, since whoever wrote the reply also chose its label. */
function choices({ path, origin, payload }) {
  const choice = ({ label, command }) => button("", () => say(path, command), label, el("code", command));
  return payload.choices.length > 0 && !origin && el(".actions", payload.choices.map(choice));
}
