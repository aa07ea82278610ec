// A turn's steps, each with its start and end. One that is still running has no end.

import { gist, oneLine } from "../format.js";
import { isTaskFor } from "./turns.js";

export function stepsOf({ events, isRunning }) {
  const steps = [];
  const waits = new Map(); // by the index of the call
  let calls = [];
  let before = Date.parse(events[0].time);

  for (const event of events) {
    const { payload } = event;
    const time = Date.parse(event.time);
    const add = (step) =>
      steps.push({ event, start: time - (payload.duration_ms ?? time - before), end: time, ...step });
    const call = calls[payload?.index];
    const settleWait = (index, detail) =>
      waits.has(index) && Object.assign(take(waits, index), { end: time, detail });
    switch (event.type) {
      case "model.answered": {
        const names = payload.tool_calls.map(({ name }) => name).join(", ");
        add({
          kind: "model",
          name: modelName(payload),
          detail: names ? `→ ${names}` : "answer",
          usage: payload.usage,
        });
        calls = payload.tool_calls.map((made) => ({
          event,
          name: made.name,
          detail: gist(made.arguments),
          start: time,
        }));
        break;
      }
      case "model.failed":
        add({ kind: "retry", name: modelName(payload), detail: oneLine(payload.message) });
        break;
      case "context.compacted":
        add({ kind: "model", name: modelName(payload), detail: "summary", usage: payload.usage });
        break;
      case "approval.requested":
      case "question.asked":
        add({
          kind: "wait",
          name: event.type.split(".")[0],
          detail: "waiting",
          start: time,
          end: null,
          id: payload.approval_id,
        });
        waits.set(payload.index, steps.at(-1));
        break;
      case "approval.decided":
        for (const [index, wait] of waits) {
          if (wait.id === payload.approval_id) settleWait(index, payload.approved ? "approved" : "denied");
        }
        break;
      case "tool.started":
        if (call) Object.assign(call, { event, start: time });
        break;
      case "task.delegated":
        if (call && !isTaskFor(event)) Object.assign(call, { event, start: time, child: payload.to });
        break;
      case "tool.failed":
        add({ kind: "retry", name: payload.name, detail: oneLine(payload.message) });
        break;
      case "tool.finished":
        settleWait(payload.index, "over");
        add({
          kind: payload.outcome === "ok" ? "tool" : "error",
          name: payload.name,
          detail: call?.detail ?? "",
          child: call?.child,
        });
        if (call?.child) steps.at(-1).start = call.start;
        delete calls[payload.index];
        break;
      default:
        continue;
    }
    // A failure records no duration. It began once the step before it was over, and any pause had passed.
    before = payload.retry_at ?? time;
  }
  const unfinished = isRunning ? calls.filter((_, index) => !waits.has(index)) : [];
  return [...steps, ...unfinished.map((call) => ({ ...call, kind: "tool", end: null }))];
}

const modelName = ({ model }) => model.slice(model.indexOf("/") + 1);

function take(map, key) {
  const value = map.get(key);
  map.delete(key);
  return value;
}
