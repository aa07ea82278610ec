// The two ways to show a timeline. Each is given its events once, and redraws only what they change.

import { approvalCard } from "../approval.js";
import { el, fill } from "../dom.js";
import { oneLine, timeOfDay } from "../format.js";
import { entry } from "./entries.js";
import { stepsOf } from "./steps.js";
import { addToTurns, openApprovals } from "./turns.js";
import { waterfall } from "./waterfall.js";

export class ChatView {
  element = el(".chat");
  #turns = [];
  #entries = new Map();
  #inspect;

  constructor(inspect) {
    this.#inspect = inspect;
  }

  add(events) {
    const changed = new Set(events.map((event) => addToTurns(this.#turns, event)));
    for (const turn of changed) {
      turn.element ??= this.element.appendChild(el("section.turn"));
      fill(turn.element, this.#draw(turn));
    }
  }

  #draw(turn) {
    const steps = stepsOf(turn);
    const asking = openApprovals(turn);
    return turn.events.map((event) => [
      event === steps[0]?.event && waterfall(turn, steps, turn === this.#turns.at(-1), this.#inspect),
      (event.type !== "approval.requested" || asking.has(event)) && this.#entry(event),
    ]);
  }

  #entry(event) {
    if (!this.#entries.has(event)) {
      const isApproval = event.type === "approval.requested";
      this.#entries.set(
        event,
        isApproval ? approvalCard(event.path, event.payload) : entry(event, this.#inspect),
      );
    }
    return this.#entries.get(event);
  }
}

export class EventsView {
  element = el(".events");
  #inspect;

  constructor(inspect) {
    this.#inspect = inspect;
  }

  add(events) {
    const row = (event) =>
      el(
        "button.event",
        { onclick: () => this.#inspect(event), "data-offset": event.offset },
        el("span.offset", event.offset),
        el("span.time", timeOfDay(event.time)),
        el("span.type", { "data-family": event.type.split(".")[0] }, event.type),
        el("span.summary", summary(event.payload)),
      );
    this.element.append(...events.map(row));
  }
}

function summary(payload) {
  const calls =
    Array.isArray(payload?.tool_calls) &&
    payload.tool_calls.map((call) => `${call?.name} ${call?.arguments}`).join(", ");
  const text = [payload?.text, payload?.output, payload?.message, calls].find(
    (field) => field && typeof field === "string",
  );
  return oneLine(text ?? JSON.stringify(payload));
}
