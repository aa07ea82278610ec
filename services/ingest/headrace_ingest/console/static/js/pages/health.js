// Consumer lag and dead letters.

import { get, post } from "../api.js";
import { button, el, toast } from "../dom.js";
import { dateAndTime, number } from "../format.js";
import { pageHeader } from "../header.js";
import { livePanel, pathLink, table } from "./parts.js";

const MAX_LETTERS = 200;

export function healthPage(_, signal) {
  const body = el(
    ".page",
    el("h2", "Consumer lag"),
    el(
      "p.muted",
      "Records that each service has yet to commit. A count that keeps growing means that it is stuck, or too slow.",
    ),
    livePanel(() => get("lag", {}, signal), lagTable, signal),
    el("h2", "Dead letters"),
    el("p.muted", "What could not be decoded, accepted or delivered."),
    livePanel(() => get("dead-letters", {}, signal), letterTable, signal),
  );
  return [pageHeader("Health"), body];
}

function lagTable({ lag }) {
  const cell = ({ partition, records }) =>
    el(`span.cell.${records ? "behind" : ""}`, { title: `Partition ${partition}: ${number(records)}` });
  const row = (partitions) => [
    el("strong", partitions[0].group),
    el("code", partitions[0].topic),
    number(partitions.reduce((total, { records }) => total + records, 0)),
    el(".cells", partitions.map(cell)),
  ];
  const groups = Map.groupBy(lag, ({ group, topic }) => `${group} ${topic}`);
  return table(["Consumer", "Topic", "Behind by", "Partitions"], Array.from(groups.values(), row));
}

function letterTable({ letters }, refresh) {
  if (!letters.length) return el("p.blank", "There are none.");
  async function redrive(id) {
    toast(`Sent to ${(await post(`dead-letters/${id}/redrive`)).path} again.`);
    await refresh();
  }
  const row = ({ id, time, topic, path, reason }) => [
    reason,
    path.startsWith("/") ? pathLink(path) : path,
    el("code", topic),
    dateAndTime(time),
    button("", () => redrive(id), "Send again"),
  ];
  return [
    table(["Reason", "Session", "Topic", "When", ""], letters.slice(-MAX_LETTERS).reverse().map(row)),
    letters.length > MAX_LETTERS &&
      el("p.muted", `These are the latest ${MAX_LETTERS} of ${number(letters.length)}.`),
  ];
}
