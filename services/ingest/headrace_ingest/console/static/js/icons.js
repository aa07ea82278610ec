const SVG = "http://www.w3.org/2000/svg";

const PATHS = {
  approvals: "M8 1.5 13.5 3.5V8c0 3-2.2 5.3-5.5 6.5C4.7 13.3 2.5 11 2.5 8V3.5ZM5.7 8l1.6 1.6 3-3.2",
  schedules: "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8ZM8 4.7V8l2.2 1.5",
  health: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  search: "M7 2.2a4.8 4.8 0 1 0 0 9.6 4.8 4.8 0 0 0 0-9.6ZM10.6 10.6 14 14",
  fork: "M4 2v12M4 10.5c0-3 8-1.5 8-6V2M10 4l2-2 2 2",
  plus: "M8 3v10M3 8h10",
  send: "M8 13V3M3.5 7.5 8 3l4.5 4.5",
  stop: "M4 4h8v8H4Z",
  close: "M4 4l8 8M12 4l-8 8",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  chevron: "M6 4l4 4-4 4",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7Z",
  leave: "M6.5 2.5h-4v11h4M7 8h7M11 5l3 3-3 3",
};

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}

/** The attributes of a control that shows only an icon. */
export const labelled = (label) => ({ title: label, "aria-label": label });
