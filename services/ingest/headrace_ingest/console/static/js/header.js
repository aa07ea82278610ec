import { el } from "./dom.js";
import { icon, labelled } from "./icons.js";

export function pageHeader(title, ...rest) {
  document.title = `${title} · Headrace`;
  const openMenu = () => document.getElementById("app").classList.add("menu-open");
  const menu = el(
    "button.plain.menu",
    { ...labelled("Sessions and pages"), onclick: openMenu },
    icon("menu"),
  );
  return el("header.bar", menu, el("h1", { title }, title), rest);
}
