import { get, randomId, signOut } from "./api.js";
import { button, el, fill, repeat } from "./dom.js";
import { icon, labelled } from "./icons.js";
import { currentRoute, searchLink, sessionLink } from "./links.js";
import { toggleTheme } from "./theme.js";
import { SessionTree } from "./tree.js";

const REFRESH_MS = 2000;
const MAX_SESSIONS = 300;

export const startChat = () => (location.hash = sessionLink(`/web/${randomId(3)}`));

export function sidebar(signal) {
  const tree = new SessionTree();
  const note = el("p.tree-note");
  const badge = el("span.badge");
  const search = el("input", {
    type: "search",
    maxlength: 200,
    placeholder: 'Search "a phrase" or /path',
    "aria-label": "Search",
    oninput: refresh,
  });
  const links = [
    navLink("approvals", "Approvals", badge),
    navLink("schedules", "Schedules"),
    navLink("health", "Health"),
  ];
  const prefix = () => (search.value.trim().startsWith("/") ? search.value.trim() : "");
  let waiting = null;

  async function refresh() {
    const asked = prefix();
    try {
      const page = await get("streams", { order: "recent", limit: MAX_SESSIONS, prefix: asked }, signal);
      if (asked !== prefix()) return;
      tree.show(page.sessions);
      const more = `These are the ${MAX_SESSIONS} latest. Type a /path above to find others.`;
      fill(note, page.has_more ? more : !page.sessions.length && "No sessions yet.");
      if (!asked) await countApprovals(page.sessions);
    } catch (error) {
      fill(note, error.message);
    }
  }

  // Listing approvals loads every waiting session, so it is done only when one of those has changed.
  async function countApprovals(sessions) {
    const now = sessions
      .filter((s) => s.status === "waiting")
      .map((s) => `${s.path}#${s.offset}`)
      .join();
    if (now === waiting) return;
    const { approvals, next } = await get("approvals", {}, signal);
    waiting = now;
    fill(badge, approvals.length > 0 && `${approvals.length}${next ? "+" : ""}`);
    tree.markAsking(new Set(approvals.map((approval) => approval.path)));
  }

  function submit(event) {
    event.preventDefault();
    const text = search.value.trim();
    if (text) location.hash = prefix() ? sessionLink(text) : searchLink(text);
  }

  function markCurrent() {
    const { page, path } = currentRoute();
    for (const link of links) link.ariaCurrent = link.hash === `#/${page}` ? "page" : null;
    tree.markCurrent(page === "session" ? path : "");
  }

  addEventListener("hashchange", markCurrent, { signal });
  markCurrent();
  repeat(refresh, REFRESH_MS, signal);
  return el(
    "aside.sidebar",
    el(
      ".brand",
      el("a", { href: "#/" }, el("img", { src: "icon.svg", alt: "" }), "Headrace"),
      button(".plain", toggleTheme, labelled("Light or dark"), icon("theme")),
      button(".plain", signOut, labelled("Sign out"), icon("leave")),
    ),
    el("form.search", { role: "search", onsubmit: submit }, icon("search"), search),
    el("nav", links),
    el(".section", el("h2", "Sessions"), button(".plain", startChat, labelled("New chat"), icon("plus"))),
    el(".sessions", tree.element, note),
  );
}

const navLink = (page, label, extra) =>
  el("a.row", { href: `#/${page}` }, icon(page), el("span.name", label), extra);
