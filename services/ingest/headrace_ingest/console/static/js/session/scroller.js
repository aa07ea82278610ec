import { el } from "../dom.js";

const NEAR_END_PX = 40;

/** Keeps the end of its content in view, until the user scrolls away from it. */
export class Scroller {
  isPinned = true;
  #top = 0;

  constructor(content, signal) {
    this.element = el(".scroller", { onscroll: () => this.#scrolled() }, content);
    const observer = new ResizeObserver(() => this.isPinned && this.toEnd());
    observer.observe(content);
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
    // Unfolding something must not push it out of view.
    content.addEventListener("click", ({ target }) => target.closest("summary") && (this.isPinned = false));
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_END_PX;
    this.isPinned = isAtEnd || (this.isPinned && scrollTop >= this.#top);
    this.#top = scrollTop;
  }

  toEnd() {
    this.isPinned = true;
    this.element.scrollTop = this.element.scrollHeight;
  }

  /** Shows the entry at an offset, or else the nearest one after it. */
  toOffset(offset, block) {
    this.isPinned = false;
    const entries = [...this.element.querySelectorAll("[data-offset]")];
    (entries.find((entry) => Number(entry.dataset.offset) >= offset) ?? entries.at(-1))?.scrollIntoView({
      block,
    });
  }
}
