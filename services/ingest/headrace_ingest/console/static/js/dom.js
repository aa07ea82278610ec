// Building the page. Strings only ever become text nodes, so nothing that is shown can be markup.

const TOAST_MS = 6000;

/** `el("a.link.quiet", { href, onclick }, "text", child)`. Null and false are left out. */
export function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  const hasAttributes = content[0]?.constructor === Object;
  for (const [name, value] of Object.entries(hasAttributes ? content.shift() : {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, content);
}

export function fill(element, ...content) {
  const fragment = document.createDocumentFragment();
  for (const child of content.flat(Infinity)) if (child != null && child !== false) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** A button that is off while its action runs, and that says so if the action fails. */
export function button(classes, action, ...content) {
  const element = el(`button${classes}`, ...content);
  element.type = "button";
  element.addEventListener("click", async () => {
    element.disabled = true;
    try {
      await action();
    } catch (error) {
      complain(error);
    } finally {
      element.disabled = false;
    }
  });
  return element;
}

export function toast(text) {
  const note = el(".toast", text);
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), TOAST_MS);
}

export function complain(error) {
  if (error.name !== "AbortError") toast(error.message);
}

export function emptyState(title, ...explanation) {
  return el(".empty", el("h2", title), el("p", explanation));
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `work` now, and then again and again while the tab is visible, until `signal` aborts. */
export async function repeat(work, ms, signal) {
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    if (isFirst || !document.hidden) await work();
    await pause(ms);
  }
}
