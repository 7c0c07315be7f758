// Times in the viewer's zone and language.

const language = document.documentElement.lang;
/** The browser's own variety of the page's language, for its order of day and month. */
const locale = navigator.languages.find((tag) => tag.startsWith(language)) ?? language;
/** How far the server's clock is ahead of this one. */
const skew = Number(document.body.dataset.now) - Date.now();

/** @type {Record<string, Intl.DateTimeFormatOptions>} */
const formats = {
  full: { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" },
  date: { day: "numeric", month: "short", year: "numeric" },
  day: { day: "numeric", month: "short" },
  hour: { hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  exact: { dateStyle: "long", timeStyle: "long", hourCycle: "h23" },
};
const formatters = new Map(Object.entries(formats).map(([name, how]) => [name, new Intl.DateTimeFormat(locale, how)]));
const withYear = new Intl.DateTimeFormat(locale, { ...formats.full, year: "numeric" });
const relative = new Intl.RelativeTimeFormat(locale, { numeric: "auto", style: "short" });

/** @param {Date} date @param {string} style @returns {string} */
function spell(date, style) {
  if (style === "full" && date.getFullYear() !== new Date().getFullYear()) return withYear.format(date);
  const formatter = formatters.get(style);
  if (formatter) return formatter.format(date);
  // What is due is never in the past, and what has happened is never in the future.
  const seconds = (style === "due" ? Math.max : Math.min)(0, Math.round((date.getTime() - Date.now() - skew) / 1000));
  if (Math.abs(seconds) < 90) return relative.format(seconds, "second");
  if (Math.abs(seconds) < 90 * 60) return relative.format(Math.round(seconds / 60), "minute");
  if (Math.abs(seconds) < 48 * 3600) return relative.format(Math.round(seconds / 3600), "hour");
  return relative.format(Math.round(seconds / 86400), "day");
}

export function spellTimes() {
  for (const time of document.querySelectorAll("time")) {
    const style = time.dataset.style ?? "full";
    if (time.title && formatters.has(style)) continue;
    const date = new Date(time.dateTime);
    time.textContent = spell(date, style);
    time.title = spell(date, "exact");
  }
}

export const zone = withYear.resolvedOptions().timeZone;
