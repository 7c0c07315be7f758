// Forms: sending them in place, and what becomes of a refusal.

export const AS_SCRIPT = { "X-Requested-With": "fetch" };

/** The server carries out a name once, so a form keeps its own until it is changed or done.
 * @type {WeakMap<HTMLFormElement, string>} */
const names = new WeakMap();

/** @param {HTMLFormElement} form @returns {string} */
function nameOf(form) {
  const name = names.get(form) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  names.set(form, name);
  return name;
}

/** @param {HTMLFormElement} form */
export function noteChange(form) {
  names.delete(form);
  markField(form, null);
  form.querySelector(".preview-of-form")?.replaceChildren();
}

/** Back to how the server sent it. @param {HTMLFormElement} form */
export function restore(form) {
  form.reset();
  noteChange(form);
  form.querySelector(".refusal")?.remove();
}

/** @param {HTMLFormElement} form @param {string | null | undefined} name */
function markField(form, name) {
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  const field = form.elements.namedItem(name ?? "");
  if (!(field instanceof HTMLElement)) return;
  field.ariaInvalid = "true";
  field.focus();
}

/** Without a reload, which would lose what is on the page. @param {HTMLFormElement} form @param {string | null} theme */
function showTheme(form, theme) {
  document.documentElement.dataset.theme = theme ?? "";
  for (const button of document.querySelectorAll("button[name=theme]")) {
    button.ariaPressed = String(button.getAttribute("value") === theme);
  }
  form.ariaBusy = null;
}

/** Sends a form without leaving the page, so that a refusal keeps what was typed.
 * @param {HTMLFormElement} form @param {HTMLElement | null} submitter @returns {Promise<Response>} */
function post(form, submitter, url = form.action) {
  const fields = new URLSearchParams();
  // Each of a form's buttons asks for something else.
  if (url === form.action) fields.set("once", `${nameOf(form)} ${submitter?.getAttribute("value") ?? ""}`);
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
export async function submit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  const response = await post(form, event.submitter).catch(() => null);
  const next = response?.headers.get("Location");
  if (next) names.delete(form);
  if (next && event.submitter?.matches("[name=theme]")) return showTheme(form, event.submitter.getAttribute("value"));
  if (next === location.pathname + location.search) return location.reload();
  if (next) return location.assign(next);
  const preview = form.querySelector(".preview-of-form");
  if (preview && response?.ok) {
    document.querySelector("[role=alert]")?.remove();
    preview.innerHTML = await response.text();
  } else {
    const isOurs = response?.headers.get("Content-Type")?.startsWith("text/plain");
    refuse(form, (isOurs ? await response?.text() : document.body.dataset.offline) ?? "");
    markField(form, response?.headers.get("X-Field"));
  }
  form.ariaBusy = null;
}

/** Shows what an editor holds as it is typed, and asks before its changes are left behind.
 * @param {HTMLFormElement} form */
export function watchEditor(form) {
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
