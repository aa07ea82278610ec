// What sessions are waiting for: approvals and schedules.

import { append, get } from "../api.js";
import { approvalCard } from "../approval.js";
import { button, el, emptyState } from "../dom.js";
import { clipped, dateAndTime } from "../format.js";
import { pageHeader } from "../header.js";
import { livePanel, pathLink, table } from "./parts.js";

const MAX_TASK_CHARS = 300;

export function approvalsPage(route, signal) {
  const draw = (approvals, onDecided) =>
    approvals.length
      ? approvals.map((approval) =>
          approvalCard(approval.path, approval, { where: pathLink(approval.path), onDecided }),
        )
      : emptyState("Nothing to approve", "A tool call that needs permission waits here.");
  return [pageHeader("Approvals"), pagedPanel("approvals", draw, route, signal)];
}

export function schedulesPage(route, signal) {
  const row = ({ path, id, task, due_at, cron, timezone }, refresh) => [
    clipped(task, MAX_TASK_CHARS),
    pathLink(path),
    dateAndTime(due_at),
    cron ? [el("code", cron), " ", el("span.muted", timezone)] : "Once",
    button(
      "",
      () => confirm("Cancel this schedule?") && append(path, "schedule.cancelled", { id }).then(refresh),
      "Cancel",
    ),
  ];
  const draw = (schedules, refresh) =>
    schedules.length
      ? table(
          ["Task", "Session", "Next run", "Repeats", ""],
          schedules.map((schedule) => row(schedule, refresh)),
        )
      : emptyState("Nothing is scheduled", "Ask the agent to do something later, or every day.");
  return [pageHeader("Schedules"), pagedPanel("schedules", draw, route, signal)];
}

function pagedPanel(kind, draw, route, signal) {
  let after = route.query.get("after");
  async function load() {
    for (;;) {
      const page = await get(kind, { after }, signal);
      if (page[kind].length || !page.next) return page;
      after = page.next; // those sessions wait for something else
    }
  }
  const more = (next) =>
    next && el("a.button", { href: `#/${kind}?${new URLSearchParams({ after: next })}` }, "Next page");
  return el(
    ".page",
    livePanel(load, (page, refresh) => [draw(page[kind], refresh), more(page.next)], signal),
  );
}
