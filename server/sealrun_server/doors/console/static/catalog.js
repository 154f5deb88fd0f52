import { api, refresh, toast } from "./console.js";
import { asSeen, byId, countTools, element, handleButtons, selectedRows, showProblems } from "./catalog_table.js";

// In base64 this fits the server's limit on a request.
const UPLOAD_BYTES = 2.5 * 1024 * 1024;
const TONES = { create: "good", update: "info", unchanged: "", skip: "bad" };
// The bytes that the plan on show was made from, even if the files have changed since.
let planned = [];
let plans = 0;

const marked = ({ dataset }) => ({ id: dataset.id, seen: JSON.parse(dataset.seen) });

async function forSelection(path, options, done) {
  const outcomes = await api("POST", path, { tools: selectedRows().map((row) => ({ ...asSeen(row), ...marked(row) })), ...options });
  const failed = outcomes.filter((each) => each.problem);
  await refresh();
  if (failed.length < outcomes.length) toast(`${done} ${countTools(outcomes.length - failed.length)}.`);
  showProblems(failed.map(({ id, problem }) => (problem.includes(id) ? problem : `${id}: ${problem}`)));
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, content: reader.result.split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

const changes = (steps) => steps.filter(({ action }) => action === "create" || action === "update").length;

function showPlan(steps, note, className = "") {
  Object.assign(byId("plan-note"), { textContent: note, className });
  byId("plan").hidden = !steps.length;
  byId("plan").querySelector("tbody").replaceChildren(...steps.map(planRow));
  byId("import").querySelector("[data-do=applyImport]").disabled = !changes(steps);
}

function planRow({ action, id, revision, problem, path }) {
  const what = problem ? [id, problem].filter(Boolean).join(": ") : `${id}, revision ${revision}`;
  const cells = [element("span", `badge ${TONES[action]}`, action), what, path];
  return element("tr", "", ...cells.map((content) => element("td", "", content)));
}

async function plan(chosen) {
  const turn = ++plans;
  showPlan([], chosen.length ? "Reading the files…" : "");
  if (!chosen.length) return;
  try {
    if (chosen.reduce((sum, file) => sum + file.size, 0) > UPLOAD_BYTES) {
      throw new Error("These files are over the limit of 2.5 MiB. Choose fewer, or use `sealrun tool import`.");
    }
    const files = await Promise.all(chosen.map(encoded));
    const steps = await api("POST", "/import/files", { files, dry_run: true });
    if (turn !== plans) return;
    planned = files;
    showPlan(steps, `Nothing has changed yet. Importing saves ${countTools(changes(steps))} of ${steps.length}.`);
  } catch (error) {
    if (turn === plans) showPlan([], error.message, "notice bad");
  }
}

document.addEventListener("change", ({ target }) => target.id === "files" && plan([...target.files]));

handleButtons({
  allow: () =>
    confirm(`Let AI clients call ${countTools(selectedRows().length)}?`) &&
    forSelection("/bulk/ai-access", { on: true }, "AI access is on for"),
  forbid: () => forSelection("/bulk/ai-access", { on: false }, "AI access is off for"),
  archive: () =>
    confirm(`Archive ${countTools(selectedRows().length)}? Each is disabled and loses AI access.`) &&
    forSelection("/bulk/archive", { tools: selectedRows().map(marked) }, "Archived"),
  exportZip() {
    const query = new URLSearchParams(selectedRows().map((row) => ["tool", row.dataset.id]));
    location.assign(`/api/v1/export/zip?${query}`);
  },
  openClone(button) {
    const { id, seen } = marked(button.closest("tr"));
    const [platform, , ...suffix] = id.split(".");
    const { dataset, elements: fields } = byId("clone").querySelector("form");
    dataset.body = JSON.stringify({ seen });
    [fields.tool.value, fields.platform.value, fields.suffix.value] = [id, platform, `${suffix.join(".")}.copy`];
    // Only a script's id starts with a platform.
    fields.platform.disabled = fields.platform.closest("label").hidden = !fields.platform.value;
    byId("clone-title").textContent = `Clone ${id}`;
    byId("clone").querySelector(".form-error")?.remove();
    byId("clone").showModal();
  },
  openImport() {
    byId("files").value = "";
    plan([]);
    byId("import").showModal();
  },
  async applyImport() {
    const steps = await api("POST", "/import/files", { files: planned }).catch((error) => {
      showPlan([], error.message, "notice bad");
    });
    if (!steps) return;
    await refresh();
    toast(`Imported ${countTools(changes(steps))}. Review and publish them next.`);
    showProblems(steps.filter((step) => step.problem).map((step) => `Skipped ${step.path}: ${step.problem}`));
  },
});
