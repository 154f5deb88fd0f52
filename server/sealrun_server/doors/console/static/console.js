// Forms call the REST API: <form data-api="PUT /tools/ID/ai-access">. A path that starts with // is the console's own.
//
// Fields become JSON. A dotted name nests; an empty field is left out; a checkbox is true or false, or with a value
// one item of a list. data-type is number, list (split at commas), json, nullable (empty means null) or text (empty is sent).
// On the form: data-body (JSON to start from), data-confirm (a question first), data-then (an address, in which {key}
// comes from the answer; or "stay"; by default the page is rendered again), data-done (a message), data-auto (send on
// change) and data-result (the id of a <template>, shown with each [data-key] filled from the answer).
// With data-edits (the values that the page shows), it sends only the fields that were edited, and under `seen` what
// those were. The macro `seen` writes it.
// data-ends marks a change that ends access: see endings.js.
// An element with an id and data-live="SECONDS" is rendered again that often.

export const beforeSend = [];

/** A whole number too large for JavaScript, such as a 64-bit id, keeps its digits when it is sent back. */
export const parseJson = (text) =>
  JSON.parse(text, (_, value, { source = "" } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export async function api(method, path, body, passkey) {
  const headers = {
    "Content-Type": "application/json",
    "X-CSRF-Token": document.querySelector("meta[name=csrf-token]").content,
    ...(passkey && { "X-Passkey": passkey }),
  };
  const address = path.startsWith("//") ? path.slice(1) : `/api/v1${path}`;
  const sent = method === "GET" || body === undefined ? undefined : JSON.stringify(body);
  const response = await fetch(address, { method, headers, body: sent }).catch(() => {
    throw new Error("The server did not answer. Check the connection and try again.");
  });
  const answer = await response.text().then(parseJson).catch(() => null);
  if (response.ok) return answer;
  const problem = answer?.error ?? { message: `The server failed (${response.status}). Try again.` };
  if (problem.code === "passkey_needed" && !passkey) {
    const { confirmChange } = await import("./passkeys.js");
    return api(method, path, body, await confirmChange(method, address, sent));
  }
  throw Object.assign(new Error(problem.message), { code: problem.code });
}

export function toast(text) {
  const note = Object.assign(document.createElement("p"), { className: "notice", textContent: text });
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), 5000);
}

const FOCUSABLE = "a[href], button, input, select, textarea, summary";
const lastRendered = new Map();

export async function refresh(id = "main") {
  const response = await fetch(location.href);
  if (response.redirected) return location.assign(response.url);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(id);
  const old = document.getElementById(id);
  if (!fresh || !old) return;
  const html = fresh.outerHTML;
  if (id !== "main" && html === (lastRendered.get(id) ?? old.outerHTML)) return;
  lastRendered.set(id, html);
  // A keyboard user keeps their place.
  const place = [...old.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  old.replaceWith(fresh);
  fresh.querySelectorAll(FOCUSABLE)[place]?.focus({ preventScroll: true });
}

export function bodyOf(form, submitter) {
  const body = JSON.parse(form.dataset.body ?? "{}");
  const sent = "edits" in form.dataset ? editsOf(form, body) : form.elements;
  for (const field of sent) {
    if (!field.name || field.disabled || (field.type === "submit" && field !== submitter)) continue;
    if (field.type === "radio" && !field.checked) continue;
    const path = field.name.split(".");
    const key = path.pop();
    const holder = path.reduce((parent, name) => (parent[name] ??= {}), body);
    if (field.type === "checkbox" && field.hasAttribute("value")) {
      holder[key] = [...(holder[key] ?? []), ...(field.checked ? [field.value] : [])];
    } else if (valueOf(field) !== undefined) {
      holder[key] = valueOf(field);
    }
  }
  return body;
}

/** Fields under one name, such as all of a scope, go together. Adds what they were to the body's `seen`. */
function editsOf(form, body) {
  const nameOf = (field) => field.name.split(".")[0];
  const edited = new Set([...form.elements].filter(isEdited).map(nameOf));
  const shown = Object.entries(JSON.parse(form.dataset.edits)).filter(([name]) => edited.has(name));
  body.seen = { ...body.seen, ...Object.fromEntries(shown) };
  return [...form.elements].filter((field) => edited.has(nameOf(field)));
}

function isEdited(field) {
  if (field.options) return field.value !== (field.querySelector("[selected]") ?? field.options[0])?.value;
  if (field.type === "checkbox" || field.type === "radio") return field.checked !== field.defaultChecked;
  return "defaultValue" in field && field.value !== field.defaultValue;
}

function valueOf({ type, checked, value, dataset }) {
  if (type === "checkbox") return checked;
  if (dataset.type === "list") return value.split(",").map((item) => item.trim()).filter(Boolean);
  if (dataset.type === "text") return value;
  if (value === "") return dataset.type === "nullable" ? null : undefined;
  if (dataset.type === "number" || type === "number") return Number(value);
  return dataset.type === "json" ? JSON.parse(value) : value;
}

function showResult(template, answer) {
  const dialog = document.createElement("dialog");
  dialog.append(template.content.cloneNode(true));
  dialog.ariaLabel = dialog.querySelector("h2").textContent;
  for (const place of dialog.querySelectorAll("[data-key]")) {
    const value = place.dataset.key.split(".").reduce((parent, name) => parent[name], answer);
    place.textContent = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  }
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

function showError(form, { message, code }) {
  const note = Object.assign(document.createElement("p"), { className: "notice bad form-error", role: "alert" });
  note.textContent = message;
  if (code === "changed_meanwhile") {
    note.append(" ", make("button", { type: "button", onclick: () => location.reload() }, "Reload"));
  }
  form.append(note);
}

async function send(form, submitter) {
  const { api: target, then, done, result, confirm: question } = form.dataset;
  const ends = "ends" in form.dataset;
  if (form.ariaBusy === "true" || (question && !ends && !confirm(question))) return;
  form.querySelector(".form-error")?.remove();
  form.ariaBusy = "true";
  try {
    const body = bodyOf(form, submitter);
    for (const hook of beforeSend) await hook(form, body);
    const [method, path] = target.split(" ");
    const filled = path.replace(/\{(\w+)\}/g, (_, key) => {
      const { [key]: value } = body;
      delete body[key];
      return encodeURIComponent(value);
    });
    const endings = ends && (await import("./endings.js"));
    const kept = ends ? await endings.choose(method, filled, body, question) : "";
    if (kept === null) return;
    const answer = await api(method, filled + kept, body);
    if (answer?.ended) (await import("./endings.js")).report(answer);
    if (done) toast(done);
    if (result) showResult(document.getElementById(result), answer);
    form.dispatchEvent(new CustomEvent("answered", { detail: answer, bubbles: true }));
    if (!then) await refresh();
    else if (then !== "stay") location.assign(then.replace(/\{(\w+)\}/g, (_, key) => encodeURIComponent(answer[key])));
  } catch (error) {
    if ("auto" in form.dataset) form.reset();
    showError(form, error);
  } finally {
    form.ariaBusy = "false";
  }
}

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.api) return;
  event.preventDefault();
  send(event.target, event.submitter);
});

document.addEventListener("change", ({ target }) => {
  if (target.form && "auto" in target.form.dataset) target.form.requestSubmit();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("button[data-copy]")) return;
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.textContent = "Copied";
});

let seconds = 0;
let refreshing = false;
setInterval(async () => {
  if (document.hidden || refreshing) return;
  seconds += 1;
  refreshing = true;
  for (const live of document.querySelectorAll("[data-live]")) {
    // A server that is restarting is tried again on the next round.
    if (seconds % live.dataset.live === 0) await refresh(live.id).catch(() => {});
  }
  refreshing = false;
}, 1000);

document.documentElement.classList.add("ready");
