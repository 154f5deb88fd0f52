// The editor: keeps the draft on the server as one types, and draws what would come of it.
import { api, beforeSend, parseJson, refresh, toast } from "./console.js";
import { bindFields, typed } from "./editor-fields.js";
import { bindFlow } from "./flow.js";
import { isObject } from "./flow-steps.js";

const PAUSE_MS = 350;
const RETRY_MS = 3000;
const NEVER = new Date(0).toISOString();
const BLANK_SCRIPT = { platform: "linux", shell: "bash", source: "" };
const UNFINISHED = ["awaiting_approval", "queued", "running"];

const byId = (id) => document.getElementById(id);
const form = byId("editor");
const key = form.dataset.key;
const path = encodeURIComponent(key);
const editable = "editable" in form.dataset;

let definition = parseJson(form.dataset.definition);
let kind = form.dataset.kind;
let base = Number(form.dataset.base);
let createdAt = form.dataset.createdAt || null;
let seen = form.dataset.draftedAt || NEVER;
let unsent = false;
let underWay = false;
let sending = Promise.resolve();
let timer, code, testRun;
let previews = 0;
let drawing = Promise.resolve();

const showFields = bindFields(form, (name) => {
  if (name === "platform") {
    definition.shell = form.elements.shell.value = definition.platform === "windows" ? "powershell" : "bash";
  }
  if (name === "platform" || name === "shell") code?.setShell(definition.shell);
  if (name === "platform" || name === "shell") showPackages();
  edited();
});

const flow = byId("flow") && bindFlow(edited, () => flush().then(drawPreview).then(() => true, (error) => toast(error.message)));

/** Keeps the fields that both kinds have. */
function changeKind({ target }) {
  const kept = JSON.parse(form.dataset.fieldNames)[target.value];
  const dropped = Object.keys(definition).filter((name) => !kept.includes(name));
  const written = dropped.filter((name) => !["platform", "shell", "role", "timeout"].includes(name) && String(definition[name]));
  if (written.length && !confirm(`This kind of tool has no ${written.join(", ")}. Remove what you wrote there?`)) {
    target.value = kind;
    return;
  }
  for (const name of dropped) delete definition[name];
  Object.assign(definition, target.value === "script" ? BLANK_SCRIPT : {}, { kind: target.value });
  testRun = undefined;
  show();
  edited();
}

/** Takes its author to a field that cannot be read as it stands. */
function fieldsAreReadable() {
  const faulty = form.querySelector(":is(input, textarea):invalid");
  if (!faulty) return true;
  byId("save-dialog").close();
  faulty.closest("details")?.setAttribute("open", "");
  return faulty.reportValidity();
}

// Left from another shell, they stay in sight so that they can be removed.
function showPackages() {
  byId("python").hidden = !(definition.shell === "python" || definition.dependencies || definition.lock);
}

function show() {
  if (byId("kind")) kind = byId("kind").value = String(definition.kind ?? "script").trim().toLowerCase();
  for (const part of document.querySelectorAll("[data-for]")) part.hidden = !part.dataset.for.split(" ").includes(kind);
  showFields(definition);
  showPackages();
  flow?.show(kind === "flow" ? definition : undefined);
  // CodeMirror reports any new text as input, and this is no edit.
  const unheard = (event) => event.stopPropagation();
  form.addEventListener("input", unheard, true);
  code?.setValue(byId("source").value);
  form.removeEventListener("input", unheard, true);
  code?.setShell(form.elements.shell.value);
}

function say(state) {
  if (editable) byId("draft-state").textContent = state;
}

function edited() {
  unsent = true;
  say("Keeping draft…");
  flushIn(PAUSE_MS);
}

function flushIn(delay) {
  clearTimeout(timer);
  // A failure is already on the page, and the edits are still here.
  timer = setTimeout(() => flush().catch(() => {}), delay);
}

/** Requests that touch the draft go one at a time, so an older one never lands after a newer one. */
function inTurn(action) {
  clearTimeout(timer);
  sending = sending.then(action, action);
  return sending;
}

const flush = () => inTurn(send);

async function send() {
  if (!unsent) return;
  [unsent, underWay] = [false, true];
  try {
    seen = (await api("PUT", `/drafts/${path}`, { definition, base, tool_created_at: createdAt, seen })).updated_at;
  } catch (error) {
    unsent = true;
    say(`Draft not kept. ${error.message}`);
    byId("draft-moved").hidden = error.code !== "draft_moved";
    if (!error.code) flushIn(RETRY_MS);
    throw error;
  } finally {
    underWay = false;
  }
  byId("draft-moved").hidden = true;
  byId("discard").hidden = false;
  if (!unsent) say("Draft kept");
  drawPreview().catch((error) => toast(error.message));
}

const reload = () =>
  inTurn(async () => {
    const draft = await api("GET", `/drafts/${path}`).catch((error) => {
      if (error.code !== "not_found") throw error;
    });
    if (!draft) return leave(location.pathname);
    ({ definition, updated_at: seen } = draft);
    base = draft.base;
    unsent = false;
    show();
    byId("draft-moved").hidden = true;
    byId("discard").hidden = false;
    say("Draft kept");
    await drawPreview();
  });

function leave(address) {
  unsent = false;
  location.assign(address);
}

async function fetchPart(address) {
  const response = await fetch(address, { redirect: "error" });
  if (!response.ok) throw new Error("Part of this page could not be loaded. Reload it; your draft is kept.");
  const part = document.createElement("template");
  part.innerHTML = await response.text();
  return part.content;
}

const drawn = new Map();

/** One at a time, and only the newest of those that wait: reviewing PowerShell starts a process. */
function drawPreview() {
  const number = ++previews;
  const drawIfNewest = () => number === previews && draw();
  drawing = drawing.then(drawIfNewest, drawIfNewest);
  return drawing;
}

async function draw() {
  const parts = await fetchPart(`/tools/${path}/preview${testRun ? `?run=${testRun}` : ""}`);
  for (const part of parts.children) {
    const place = byId(part.id);
    if (drawn.get(part.id) === part.outerHTML) continue;
    drawn.set(part.id, part.outerHTML);
    // Test arguments outlive a redraw; a confirmation does not.
    for (const old of place.querySelectorAll("[name]:not([type=checkbox])")) {
      const fresh = part.querySelector(`[name="${CSS.escape(old.name)}"]`);
      if (fresh?.type === old.type && old.value) fresh.value = old.value;
    }
    if (place.querySelector("details[open]")) part.querySelector("details")?.setAttribute("open", "");
    const hadFocus = place.contains(document.activeElement);
    place.replaceChildren(...part.children);
    if (hadFocus && part.id === "test-result") place.focus({ preventScroll: true });
    const outline = place.querySelector("[data-outline]")?.dataset.outline;
    if (outline) flow?.learn(parseJson(outline));
  }
}

// The order of names means nothing, and neither do the empty blocks that the diagram gives a step.
const canonical = (whole) =>
  JSON.stringify(whole, (name, value) => {
    if (["steps", "otherwise", "arguments"].includes(name) && value && !Object.keys(value).length) return undefined;
    return isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  });

/** Fields that only they changed become theirs. Where both changed one, the local edit stays. */
async function takeInRevisions() {
  const theirs = await api("GET", `/tools/${path}`);
  const known = base > 0 && base <= theirs.latest && theirs.created_at === createdAt;
  const start = known ? (await api("GET", `/tools/${path}?revision=${base}`)).definition : {};
  for (const name of Object.keys({ ...start, ...theirs.definition })) {
    if (canonical(definition[name]) === canonical(start[name])) definition[name] = theirs.definition[name];
  }
  [base, createdAt] = [theirs.latest, theirs.created_at];
  show();
  unsent = true;
  await flush();
}

async function save({ elements }) {
  if (!fieldsAreReadable()) return;
  // Saving ends the draft, so first learn whether it was changed elsewhere, as by accepting a proposal.
  unsent = true;
  await flush();
  await inTurn(async () => {
    try {
      const notes = elements.notes.value || null;
      const saved = await api("POST", "/tools", { definition, base, tool: key, tool_created_at: createdAt, notes });
      leave(`/tools/${saved.id}`);
    } catch (error) {
      if (error.code !== "outdated_base") throw error;
      seen = (await api("GET", `/drafts/${path}`)).updated_at;
      byId("save-dialog").close();
      await drawPreview();
      byId("conflict").focus();
    }
  });
}

async function test(testForm) {
  if (!fieldsAreReadable()) return;
  const given = [...testForm.querySelectorAll("[data-argument]")].filter((control) => control.value !== "");
  const trial = {
    device: testForm.elements.device?.value || null,
    confirmed: testForm.elements.confirmed?.checked ?? false,
    arguments: Object.fromEntries(given.map(({ dataset, value }) => [dataset.argument, typed(value, dataset.type)])),
  };
  await flush();
  let run = await api("POST", "/tests?wait_seconds=1", { ...trial, definition });
  if (testForm.elements.confirmed) testForm.elements.confirmed.checked = false;
  testRun = run.run_id;
  await drawPreview();
  while (UNFINISHED.includes(run.status)) {
    // A flow has news at each step, long before it ends.
    const before = JSON.stringify(run);
    run = await api("GET", `/runs/${run.run_id}?wait_seconds=${run.steps ? 1 : 20}`);
    if (JSON.stringify(run) !== before) await drawPreview();
  }
}

async function openPublishing() {
  await flush();
  byId("publish-body").replaceChildren(await fetchPart(`/tools/${path}/publish`));
  if (!byId("publish-dialog").open) byId("publish-dialog").showModal();
}

/** The dialog is newer than the page behind it, whose tool may have been replaced. */
function asReviewed(dataset) {
  const reviewed = JSON.parse(dataset.reviewed);
  return { ...reviewed, seen: { ...reviewed.seen, created_at: createdAt } };
}

async function publish({ elements, dataset }) {
  const notes = elements.notes.value || null;
  const reviewed = asReviewed(dataset);
  // The page may also still show a tool as enabled that no longer is.
  reviewed.seen.enabled ||= "enabled" in byId("governance").dataset;
  const { revision } = await api("POST", `/tools/${path}/publish`, { ...reviewed, notes });
  if (elements.ai_access?.checked) {
    await api("PUT", `/tools/${path}/ai-access`, { on: true, revision }).catch((error) => {
      throw new Error(`It is published, but AI access is still off. ${error.message}`);
    });
  }
  leave(location.pathname);
}

const ACTIONS = {
  save,
  test,
  publish,
  "open-publishing": openPublishing,
  "take-in": takeInRevisions,
  "load-draft": reload,
  "cancel-test": () => api("POST", `/runs/${testRun}/cancel`),
  answer: ({ dataset }) => api("POST", `/approvals/${dataset.run}/${dataset.answer}`, {}).then(drawPreview),
  "open-dialog": ({ dataset }) => byId(dataset.dialog).showModal(),
  "close-dialog": (button) => button.closest("dialog").close(),
  "keep-mine"() {
    seen = null;
    return flush();
  },
  async justify({ elements, dataset }) {
    await api("PUT", `/tools/${path}/risk-reason`, { ...asReviewed(dataset), reason: elements.reason.value });
    await Promise.all([openPublishing(), drawPreview()]);
  },
  discard: () =>
    inTurn(async () => {
      await api("DELETE", `/drafts/${path}`);
      leave(location.pathname);
    }),
  async copy({ elements }) {
    leave(`/tools/${(await api("POST", `/tools/${path}/clone`, { suffix: elements.suffix.value })).id}`);
  },
};

async function act(element) {
  if (element.ariaBusy) return;
  const problem = element.querySelector("[role=alert]");
  const submit = element.querySelector("button") ?? element;
  element.ariaBusy = submit.ariaDisabled = "true";
  problem?.replaceChildren();
  try {
    await ACTIONS[element.dataset.editor](element);
  } catch (error) {
    if (problem?.isConnected) problem.textContent = error.message;
    else toast(error.message);
  } finally {
    element.ariaBusy = submit.ariaDisabled = null;
  }
}

byId("kind")?.addEventListener("change", changeKind);
document.addEventListener("click", ({ target, detail: clicks }) => {
  const button = target.closest("button[data-editor]");
  // The second half of a double click could land on the next step's Approve.
  if (button && !(button.dataset.answer && clicks > 1)) act(button);
});
document.addEventListener("submit", (event) => {
  if (event.target === form || event.target.dataset.editor) event.preventDefault();
  if (event.target.dataset.editor) act(event.target);
});
// The panel is drawn again after each change, but the rest of the page still shows the revision that it loaded.
const publishedAtLoad = JSON.parse(byId("governance")?.dataset.published ?? "null");
beforeSend.push((sent, body) => {
  if (!sent.closest("#governance")) return;
  if ("revision" in body) body.revision = publishedAtLoad ?? 0;
  if (body.seen && "published" in body.seen) body.seen.published = publishedAtLoad;
});
// Drawing the whole page again would replace the form under its author's hands.
document.addEventListener("answered", ({ target }) => {
  if (!target.closest("#governance")) return;
  Promise.all([refresh("governance"), refresh("tool-state"), drawPreview()]).catch((error) => toast(error.message));
});
document.addEventListener("keydown", (event) => {
  if (!editable || event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (!document.querySelector("dialog[open]")) byId("save-dialog").showModal();
});
addEventListener("beforeunload", (event) => {
  if (!unsent && !underWay) return;
  flushIn(0);
  event.preventDefault();
});

export const editor = {
  toolId: () => key,
  /** Afterwards the server holds a draft that matches the form, even if nothing was edited. */
  flush() {
    unsent ||= seen === NEVER;
    return flush();
  },
  reload,
};

show();
drawPreview().catch((error) => toast(error.message));
if ("codemirror" in form.dataset) {
  import("./vendor/codemirror.js").then(({ attach }) => {
    const options = { shell: form.elements.shell.value, nonce: form.dataset.nonce, readOnly: !editable, label: "Source" };
    code = attach(byId("source"), options);
  });
}
