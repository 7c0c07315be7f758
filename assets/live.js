// Live regions: parts of a page that follow the server.

import { AS_SCRIPT } from "./forms.js";
import { spellTimes } from "./times.js";

/** What each live region held when the server last sent it. */
const served = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.innerHTML]));

/** @param {Element} region @returns {boolean} whether a change now would take something from under the viewer */
function isInUse(region) {
  const selection = getSelection();
  const isSelected = selection !== null && !selection.isCollapsed && selection.containsNode(region, true);
  return isSelected || region.querySelector("[aria-busy], .copied, :active, .columns :focus") !== null;
}

/** Replaces a region's content, and keeps what the viewer has opened, chosen or focused in it.
 * @param {Element} region @param {Element} fresh */
function replace(region, fresh) {
  served.set(region.id, fresh.innerHTML);
  for (const old of region.querySelectorAll("details[id], input[id]")) {
    const successor = fresh.querySelector(`#${old.id}`);
    if (old instanceof HTMLDetailsElement) successor?.toggleAttribute("open", old.open);
    if (old instanceof HTMLInputElement) successor?.toggleAttribute("checked", old.checked);
  }
  /** @returns {HTMLElement[]} */
  const stops = () =>
    [...region.querySelectorAll("a, button, summary, input, pre, [tabindex]")].filter(
      (stop) => stop instanceof HTMLElement,
    );
  const focused = stops().findIndex((stop) => stop.matches(":focus"));
  const link = document.activeElement?.getAttribute("href");
  region.replaceChildren(...fresh.childNodes);
  if (focused < 0) return;
  const sameLink = stops().find((stop) => link && stop.getAttribute("href") === link);
  (sameLink ?? stops()[focused])?.focus({ preventScroll: true });
}

/** @param {string | null} cause why the page is no longer up to date, if it is not */
function showStaleness(cause) {
  const notice = document.getElementById("stale");
  if (!notice) return;
  notice.hidden = cause === null;
  notice.lastElementChild?.replaceChildren(cause ?? "");
}

async function refresh() {
  const response = await fetch(location.href, { headers: AS_SCRIPT, signal: AbortSignal.timeout(25_000) });
  if (response.headers.has("Location")) return location.reload();
  const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
  if (!response.ok) return showStaleness(isOurs ? await response.text() : (document.body.dataset.offline ?? ""));
  showStaleness(null);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const [id, before] of served) {
    const [region, fresh] = [document.getElementById(id), page.getElementById(id)];
    if (region && fresh && fresh.innerHTML !== before && !isInUse(region)) replace(region, fresh);
  }
  spellTimes();
}

/** `data-live` may give the seconds between refreshes. The first comes early, since an action has often just begun.
 * @param {number} seconds */
export async function keepLive(seconds) {
  for (let pause = seconds / 4; ; pause = seconds) {
    await new Promise((resolve) => setTimeout(resolve, pause * 1000));
    if (!document.hidden) await refresh().catch(() => showStaleness(document.body.dataset.offline ?? ""));
  }
}
