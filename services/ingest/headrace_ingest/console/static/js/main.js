import { hasProof, signIn } from "./api.js";
import { el, fill } from "./dom.js";
import { currentRoute } from "./links.js";
import { healthPage } from "./pages/health.js";
import { homePage, signInPage } from "./pages/home.js";
import { approvalsPage, schedulesPage } from "./pages/pending.js";
import { searchPage } from "./pages/search.js";
import { sessionPage } from "./session/page.js";
import { sidebar } from "./sidebar.js";
import { restoreTheme } from "./theme.js";

const PAGES = new Map([
  ["session", sessionPage],
  ["search", searchPage],
  ["approvals", approvalsPage],
  ["schedules", schedulesPage],
  ["health", healthPage],
]);

const app = document.getElementById("app");
const main = el("main");
// Aborting these ends whatever the page on show, or the sidebar, has running.
let visit = null;
let shell = null;

async function show() {
  visit?.abort();
  const route = currentRoute();
  const problem = route.page === "sign-in" ? await redeem(route.path.slice(1)) : null;
  if (!hasProof()) {
    shell?.abort();
    shell = null;
    return fill(app, signInPage(problem));
  }
  if (!shell) {
    shell = new AbortController();
    const scrim = el(".scrim", { onclick: () => app.classList.remove("menu-open") });
    fill(app, sidebar(shell.signal), scrim, main);
  }
  visit = new AbortController();
  app.classList.remove("menu-open");
  fill(main, (PAGES.get(route.page) ?? homePage)(route, visit.signal));
}

async function redeem(ticket) {
  history.replaceState(null, "", "#/"); // the ticket stays out of the history
  try {
    await signIn(ticket);
    return null;
  } catch (error) {
    return error.message;
  }
}

restoreTheme();
addEventListener("hashchange", show);
addEventListener("signed-out", show);
show();
