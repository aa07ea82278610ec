import { get } from "../api.js";
import { button, el, emptyState, fill } from "../dom.js";
import { dateAndTime } from "../format.js";
import { pageHeader } from "../header.js";
import { sessionLink } from "../links.js";

export function searchPage(route, signal) {
  const q = route.query.get("q") ?? "";
  const hits = el(".panel");
  const footer = el(".panel");

  async function search(after) {
    fill(footer, el("p.muted", "Searching…"));
    try {
      let page;
      do page = await get("search", { q, after }, signal);
      while ((after = page.next) && !page.hits.length);
      hits.append(...page.hits.map(hitCard));
      const nothing = emptyState("Nothing found", "No message, answer or tool result holds all of that.");
      fill(
        footer,
        after ? button("", () => search(after), "Search further back") : !hits.firstChild && nothing,
      );
    } catch (error) {
      fill(footer, el("p.error", error.message));
    }
  }

  search(null);
  return [pageHeader(`Search: ${q}`), el(".page", hits, footer)];
}

function hitCard({ path, offset, type, time, before, match, after }) {
  return el(
    "a.hit",
    { href: sessionLink(path, offset) },
    el(".meta", el("span.path", path), el("span", `${type} #${offset}`), el("span", dateAndTime(time))),
    el("p", before, el("mark", match), after),
  );
}
