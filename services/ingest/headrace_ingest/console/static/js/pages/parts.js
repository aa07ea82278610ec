// What the list pages share.

import { el, fill, repeat } from "../dom.js";
import { sessionLink } from "../links.js";

const REFRESH_MS = 5000;

export const pathLink = (path, offset) => el("a.path", { href: sessionLink(path, offset) }, path);

/** Each cell knows its heading, which a phone shows beside it. */
export function table(headings, rows) {
  const cell = (content, index) => el("td", { "data-heading": headings[index] }, el("", content));
  return el(
    "table.list",
    el(
      "thead",
      el(
        "tr",
        headings.map((heading) => el("th", heading)),
      ),
    ),
    el(
      "tbody",
      rows.map((row) => el("tr", row.map(cell))),
    ),
  );
}

/** An element that shows `draw(await load(), refresh)`, and is drawn again when that data changes. */
export function livePanel(load, draw, signal) {
  const element = el(".panel", el("p.muted", "Loading…"));
  let drawn = null;
  async function refresh() {
    try {
      const data = await load();
      if (drawn !== (drawn = JSON.stringify(data))) fill(element, draw(data, refresh));
    } catch (error) {
      drawn = null;
      fill(element, el("p.error", error.message));
    }
  }
  repeat(refresh, REFRESH_MS, signal);
  return element;
}
