// What server-rendered pages cannot do by themselves. This file has the clipboard, dialogs, menus and the keyboard.

import { noteChange, restore, submit, watchEditor } from "./forms.js";
import { keepLive } from "./live.js";
import { spellTimes, zone } from "./times.js";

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

/** @param {string} id @param {HTMLElement} [opener] @returns {boolean} whether there is such a dialog */
function openDialog(id, opener) {
  const dialog = document.getElementById(id);
  if (!(dialog instanceof HTMLDialogElement)) return false;
  // An item of a menu is hidden by then, and a live region may have replaced a button.
  const summary = opener?.closest(".menu")?.querySelector("summary");
  const finish = () => {
    for (const form of dialog.querySelectorAll("form")) restore(form);
    const back = summary ?? (opener?.isConnected ? opener : document.querySelector(`[data-open="${id}"]`));
    if (back instanceof HTMLElement) back.focus();
  };
  dialog.addEventListener("close", finish, { once: true });
  dialog.showModal();
  return true;
}

/** @param {Element | null} [except] */
function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) if (menu !== except) menu.removeAttribute("open");
}

/** A chart is one stop for Tab, and the arrows move within it. @param {KeyboardEvent} event @param {Element} column */
function moveInChart(event, column) {
  const next = {
    ArrowLeft: column.previousElementSibling,
    ArrowRight: column.nextElementSibling,
    Home: column.parentElement?.firstElementChild,
    End: column.parentElement?.lastElementChild,
  }[event.key];
  if (!(next instanceof HTMLElement)) return;
  event.preventDefault();
  column.setAttribute("tabindex", "-1");
  next.tabIndex = 0;
  next.focus();
}

/** The way back to a list leads to the search and the page at which it was left. */
function rememberPlace() {
  sessionStorage.setItem(location.pathname, location.search);
  const back = document.querySelector("a.back");
  if (back instanceof HTMLAnchorElement) back.search = sessionStorage.getItem(back.pathname) ?? "";
}

/** The arrows change a list's choice at each step, so the keyboard sends a filter with its button. */
let isPointing = false;

document.addEventListener("pointerdown", () => {
  isPointing = true;
});
document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  closeMenus(target.closest("summary")?.parentElement);
  const button = target.closest("button");
  if (button?.matches("[data-copy], [data-copy-from]")) void copy(button);
  if (button?.dataset.open) openDialog(button.dataset.open, button);
  if (button?.matches("[data-close]")) button.closest("dialog")?.close();
});
document.addEventListener("keydown", (event) => {
  isPointing = false;
  if (!(event.target instanceof Element)) return;
  if (event.key === "Escape") {
    event.target.closest(".menu")?.querySelector("summary")?.focus();
    closeMenus();
  }
  if (event.target.matches(".columns > li")) moveInChart(event, event.target);
});
document.addEventListener("change", ({ target }) => {
  if (isPointing && target instanceof HTMLSelectElement && target.matches(".filters *")) target.form?.requestSubmit();
  if (target instanceof HTMLInputElement && target.matches("[data-show-password]")) {
    for (const field of target.form?.querySelectorAll("[autocomplete$=password]") ?? []) {
      field.setAttribute("type", target.checked ? "text" : "password");
    }
  }
});
document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element ? target.closest("form") : null;
  if (form) noteChange(form);
});
document.addEventListener("submit", (event) => void submit(event));
// The Back button may bring this very page back, and a secret is shown once.
addEventListener("pagehide", () => {
  document.querySelector(".revealed")?.remove();
  for (const form of document.forms) form.ariaBusy = null;
});

document.cookie = `synapsea_zone=${zone}; Path=/dashboard; Max-Age=31536000; SameSite=Lax`;
spellTimes();
setInterval(spellTimes, 1000);
rememberPlace();
if (location.hash && openDialog(location.hash.slice(1)))
  history.replaceState(null, "", location.pathname + location.search);
for (const form of document.forms) if (form.dataset.preview) watchEditor(form);
const live = document.querySelector("[data-live]");
if (live instanceof HTMLElement) void keepLive(Number(live.dataset.live) || 2);
