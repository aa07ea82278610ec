// Events, grouped into turns. A turn also holds what follows its ending, such as receipts.

const ENDINGS = new Set(["turn.completed", "turn.failed", "turn.cancelled"]);
const OPENINGS = new Set(["message.received", "agent.triggered", "schedule.fired", "heartbeat.started"]);
// These show that a turn is running, even where its opening is outside the window.
const STEPS = new Set(["model.answered", "model.failed", "tool.started", "tool.finished"]);

export const isTaskFor = (event) =>
  event.type === "task.delegated" && event.payload.to === (event.origin ?? event.path);

/** Adds the event to the last of `turns`, or to a new one, and returns that turn. */
export function addToTurns(turns, event) {
  const opens = OPENINGS.has(event.type) || STEPS.has(event.type) || isTaskFor(event);
  let turn = turns.at(-1);
  if (!turn || (!turn.isRunning && (opens || event.type === "command.received"))) {
    turns.push((turn = { events: [], isRunning: false, unanswered: new Set() }));
  }
  turn.events.push(event);
  turn.isRunning ||= opens;
  if (event.type === "message.received") turn.unanswered.add(event.idempotency_key);
  if (ENDINGS.has(event.type)) {
    for (const key of event.payload.settles) turn.unanswered.delete(key);
    turn.isRunning = turn.unanswered.size > 0; // queued messages keep the agent at work
  }
  return turn;
}

/** The approval requests of a turn that nothing has settled. */
export function openApprovals({ events, isRunning }) {
  const open = new Set();
  for (const event of isRunning ? events : []) {
    if (event.type === "approval.requested") open.add(event);
    for (const request of open) {
      const isDecided =
        event.type === "approval.decided" && event.payload.approval_id === request.payload.approval_id;
      const isOver = event.type === "tool.finished" && event.payload.index === request.payload.index;
      if (isDecided || isOver) open.delete(request);
    }
  }
  return open;
}
