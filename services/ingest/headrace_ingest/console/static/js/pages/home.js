import { get } from "../api.js";
import { button, el, emptyState } from "../dom.js";
import { pageHeader } from "../header.js";
import { sessionLink } from "../links.js";
import { startChat } from "../sidebar.js";

/** Goes on to the session that was last active, if there is one. */
export function homePage(_, signal) {
  const body = el(".page");
  get("streams", { order: "recent", limit: 1 }, signal).then(
    ({ sessions }) => {
      if (sessions.length) return location.replace(sessionLink(sessions[0].path));
      const welcome = emptyState(
        "Nothing has happened yet",
        "Talk to the agent here, and watch each step that it takes.",
      );
      welcome.append(button(".primary", startChat, "Start a chat"));
      body.append(welcome);
    },
    (error) => body.append(emptyState("Sessions can't be listed", error.message)),
  );
  return [pageHeader("Welcome"), body];
}

export function signInPage(problem) {
  document.title = "Sign in · Headrace";
  return el(
    ".sign-in",
    el("img", { src: "icon.svg", alt: "" }),
    el("h1", "Sign in to Headrace"),
    problem && el("p.error", { role: "alert" }, problem),
    el("p", "Run this where Headrace is installed, and open the link that it prints."),
    el("pre", "headrace console"),
  );
}
