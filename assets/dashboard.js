// What server-rendered pages cannot do by themselves: local times, the clipboard, dialogs, and live regions.

const AS_SCRIPT = { "X-Requested-With": "fetch" };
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

function spellTimes() {
  for (const time of document.querySelectorAll("time")) {
    const style = time.dataset.style ?? "full";
    if (time.title && formatters.has(style)) continue;
    const date = new Date(time.dateTime);
    time.textContent = spell(date, style);
    time.title = spell(date, "exact");
  }
}

/** @param {HTMLElement} button */
async function copy(button) {
  const text = button.dataset.copy ?? document.getElementById(button.dataset.copyFrom ?? "")?.textContent ?? "";
  if (window.isSecureContext) {
    await navigator.clipboard.writeText(text);
  } else {
    // Over plain HTTP a page has only the old way.
    const supply = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", supply, { once: true });
    document.execCommand("copy");
  }
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
}

/** @param {string} id @returns {boolean} whether there is such a dialog */
function openDialog(id) {
  const dialog = document.getElementById(id);
  if (dialog instanceof HTMLDialogElement) dialog.showModal();
  return dialog instanceof HTMLDialogElement;
}

/** @param {Element | null} [except] */
function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) if (menu !== except) menu.removeAttribute("open");
}

/** Sends a form without leaving the page, so that a refusal keeps what was typed.
 * @param {HTMLFormElement} form @param {HTMLElement | null} submitter @returns {Promise<Response>} */
function post(form, submitter, url = form.action) {
  const fields = new URLSearchParams();
  /** @type {File | undefined} */
  let file;
  for (const [name, value] of new FormData(form, submitter)) {
    if (value instanceof File) file = value;
    else fields.append(name, value);
  }
  if (!file) return fetch(url, { method: "POST", headers: AS_SCRIPT, body: fields });
  // A file is the whole body, so that the server can stream it.
  const headers = {
    ...AS_SCRIPT,
    "X-CSRF-Token": fields.get("csrf") ?? "",
    "Content-Type": "application/octet-stream",
  };
  fields.delete("csrf");
  return fetch(`${url}?${fields}`, { method: "POST", headers, body: file });
}

/** @param {HTMLFormElement} form @param {string} text a sentence, and on the next lines any technical detail */
function refuse(form, text) {
  const [sentence, ...detail] = text.trim().split("\n");
  const slot = form.querySelector("dialog[open]") ? null : form.querySelector("[data-refusal]");
  const footer = form.querySelector("footer");
  const refusal = Object.assign(document.createElement("p"), {
    className: footer ? "refusal" : "toast",
    role: "alert",
  });
  refusal.append(sentence ?? "");
  if (detail.length)
    refusal.append(" ", Object.assign(document.createElement("code"), { textContent: detail.join(" ") }));
  document.querySelector("[role=alert]")?.remove();
  if (slot) slot.append(refusal);
  else if (footer) footer.before(refusal);
  else document.body.append(refusal);
  refusal.scrollIntoView({ block: "nearest" });
}

/** @param {SubmitEvent} event */
async function submit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  const response = await post(form, event.submitter).catch(() => null);
  const next = response?.headers.get("Location");
  if (next === location.pathname + location.search) return location.reload();
  if (next) return location.assign(next);
  const preview = form.querySelector(".preview-of-form");
  if (preview && response?.ok) {
    document.querySelector("[role=alert]")?.remove();
    preview.innerHTML = await response.text();
  } else {
    const isOurs = response?.headers.get("Content-Type")?.startsWith("text/plain");
    refuse(form, (isOurs ? await response?.text() : document.body.dataset.offline) ?? "");
  }
  form.ariaBusy = null;
}

/** Shows what an editor holds as it is typed, and asks before its changes are left behind.
 * @param {HTMLFormElement} form */
function watchEditor(form) {
  let edits = 0;
  form.addEventListener("input", async () => {
    const edit = ++edits;
    await new Promise((resolve) => setTimeout(resolve, 300));
    if (edit !== edits) return;
    const response = await post(form, null, `${form.action}/preview`).catch(() => null);
    const [text, preview] = [await response?.text(), document.getElementById(form.dataset.preview ?? "")];
    if (edit !== edits || !preview) return;
    if (response?.status === 200 && text) preview.innerHTML = text;
    else
      preview.replaceChildren(
        Object.assign(document.createElement("p"), {
          className: "refusal",
          textContent: text || document.body.dataset.offline,
        }),
      );
  });
  addEventListener("beforeunload", (event) => {
    if (edits > 0 && !form.ariaBusy) event.preventDefault();
  });
}

/** What each live region held when the server last sent it. */
const served = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.innerHTML]));

/** @param {Element} region @returns {boolean} whether a change now would take something from under the viewer */
function isInUse(region) {
  const selection = getSelection();
  const isSelected = selection !== null && !selection.isCollapsed && selection.containsNode(region, true);
  return isSelected || region.querySelector("[aria-busy], .copied, :active") !== null;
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
    [...region.querySelectorAll("a, button, summary, input, pre")].filter((stop) => stop instanceof HTMLElement);
  const focused = stops().findIndex((stop) => stop.matches(":focus"));
  const link = document.activeElement?.getAttribute("href");
  region.replaceChildren(...fresh.childNodes);
  if (focused < 0) return;
  const sameLink = stops().find((stop) => link && stop.getAttribute("href") === link);
  (sameLink ?? stops()[focused])?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { headers: AS_SCRIPT }).catch(() => null);
  document.body.classList.toggle("offline", !response?.ok);
  if (response?.headers.has("Location")) return location.reload();
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const [id, before] of served) {
    const [region, fresh] = [document.getElementById(id), page.getElementById(id)];
    if (region && fresh && fresh.innerHTML !== before && !isInUse(region)) replace(region, fresh);
  }
  spellTimes();
}

/** `data-live` may give the seconds between refreshes. The first comes early, since an action has often just begun.
 * @param {number} seconds */
async function keepLive(seconds) {
  for (let pause = seconds / 4; ; pause = seconds) {
    await new Promise((resolve) => setTimeout(resolve, pause * 1000));
    if (!document.hidden) await refresh().catch(() => document.body.classList.add("offline"));
  }
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  closeMenus(target.closest("summary")?.parentElement);
  const button = target.closest("button");
  if (button?.matches("[data-copy], [data-copy-from]")) void copy(button);
  if (button?.dataset.open) openDialog(button.dataset.open);
  if (button?.matches("[data-close]")) button.closest("dialog")?.close();
});
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") closeMenus();
});
document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.matches(".filters *")) target.form?.requestSubmit();
});
document.addEventListener("input", ({ target }) => {
  if (target instanceof Element) target.closest("form")?.querySelector(".preview-of-form")?.replaceChildren();
});
document.addEventListener("submit", (event) => void submit(event));
// The Back button may bring this very page back, and a secret is shown once.
addEventListener("pagehide", () => {
  document.querySelector(".revealed")?.remove();
  for (const form of document.forms) form.ariaBusy = null;
});

document.cookie = `synapsea_zone=${withYear.resolvedOptions().timeZone}; Path=/dashboard; Max-Age=31536000; SameSite=Lax`;
spellTimes();
setInterval(spellTimes, 1000);
document.querySelector(".sidebar [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
if (location.hash && openDialog(location.hash.slice(1)))
  history.replaceState(null, "", location.pathname + location.search);
for (const form of document.forms) if (form.dataset.preview) watchEditor(form);
const live = document.querySelector("[data-live]");
if (live instanceof HTMLElement) void keepLive(Number(live.dataset.live) || 2);
