const whole = new Intl.NumberFormat();
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
];

export const number = (value) => whole.format(value);
export const counted = (count, noun, plural = `${noun}s`) =>
  `${number(count)} ${count === 1 ? noun : plural}`;
export const timeOfDay = (time) => clock.format(new Date(time));
export const dateAndTime = (time) => calendar.format(new Date(time));
export const dollars = (usd) => `$${usd.toFixed(usd < 1 ? 4 : 2)}`;

export function duration(ms) {
  if (ms < 1) return "<1 ms";
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

export function age(time) {
  const ms = Date.now() - Date.parse(time);
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? [];
  return unit ? `${Math.floor(ms / size)}${unit}` : "now";
}

export const clipped = (text, chars) => (text.length > chars ? `${text.slice(0, chars)}…` : text);
export const oneLine = (text) => clipped(text, 200).replace(/\s+/g, " ");

/** A call's arguments, for reading at a glance. */
export function gist(json) {
  try {
    const values = Object.values(JSON.parse(json));
    return oneLine(
      values.map((value) => (typeof value === "string" ? value : JSON.stringify(value))).join(" "),
    );
  } catch {
    return oneLine(json);
  }
}
