import { api, refresh, toast } from "./console.js";
import {
  allRows, asSeen, byId, countTools, element, handleButtons, selectedRows, showProblems, showSelection,
} from "./catalog_table.js";

const RISKS = ["", "read_only", "low", "medium", "high"];
// Small enough that the first rows fill in soon.
const AT_ONCE = 50;
const assessments = new WeakMap();
// Why a row's last save or publication failed.
const refusals = new WeakMap();
// What a row stood on when it was first reviewed. Only its own amendment moves that on.
const bases = new WeakMap();
// The value that the server has, for each field.
const saved = new WeakMap();

const fieldsOf = (row) => [...row.querySelectorAll("[name]")];
const editsOf = (row) => fieldsOf(row).filter((field) => field.value !== saved.get(field));
const hadAccess = (row) => "hadAccess" in row.dataset;
const isBuilders = (row) => assessments.get(row)?.accepts_work_of.length > 0;
const lines = (texts, className) => texts.map((text) => element("p", className, text));

function linkToRead({ id, accepted, revision, accepts_work_of }) {
  const link = element("a", "", `Read what ${accepts_work_of.join(" and ")} wrote`);
  link.href = `/tools/${id}/history?old=${accepted}&new=${revision}`;
  return element("p", "", link);
}

/** A box in the dialog, shown only if it concerns some of the selected rows. */
function offerChoice(id, concerns, words) {
  const count = selectedRows().filter(concerns).length;
  byId(id).hidden = !count;
  byId(id).control.checked = false;
  byId(id).querySelector("span").textContent = words(countTools(count));
}

function draw(row) {
  const edits = editsOf(row);
  for (const field of fieldsOf(row)) field.classList.toggle("edited", edits.includes(field));
  const found = assessments.get(row);
  if (!found) return;
  const risk = found.suggested_risk?.replace("_", "-");
  row.querySelector(".suggestion").textContent = risk ? `Suggested: ${risk}` : "";
  const blockers = [found.problem, ...found.blockers, ...(edits.length ? [] : found.missing)].filter(Boolean);
  const refusal = refusals.get(row);
  // A refusal to publish repeats the blockers.
  if (refusal && !blockers.some((blocker) => refusal.includes(blocker))) blockers.unshift(refusal);
  const [label, tone] = edits.length ? ["not saved", "warning"] : blockers.length ? ["blocked", "bad"] : ["ready", "good"];
  const facts = [
    found.tested ? "It passed a test." : "It has not been tested.",
    ...found.dependents,
    ...found.touches.map(({ line, kind, what }) => `Line ${line}, ${kind}: ${what}`),
  ];
  row.querySelector(".verdict").replaceChildren(
    element("span", `badge ${tone}`, label),
    isBuilders(row) ? linkToRead(found) : "",
    ...lines(blockers, "fault"),
    ...lines(found.unchecked, "muted"),
    found.problem ? "" : element("details", "", element("summary", "", "What it touches"), ...lines(facts, "muted")),
  );
}

async function inBatches(rows, path, describe, take, options = {}) {
  for (let start = 0; start < rows.length; start += AT_ONCE) {
    const some = rows.slice(start, start + AT_ONCE);
    const tools = some.map(describe);
    const answers = await api("POST", path, { tools, ...options });
    some.forEach((row, index) => take(row, answers[index], tools[index]));
  }
}

function assess(rows) {
  return inBatches(rows, "/bulk/review", asSeen, (row, found) => {
    assessments.set(row, found);
    bases.set(row, { ...found.seen, ...bases.get(row) });
    draw(row);
  });
}

// Gives the rows that could not be saved.
async function saveEdits(rows) {
  const edited = rows.filter((row) => editsOf(row).length);
  const amendment = (row) => ({
    ...asSeen(row),
    seen: { digest: bases.get(row)?.digest },
    ...Object.fromEntries(editsOf(row).map((field) => [field.name, field.value || null])),
  });
  await inBatches(edited, "/bulk/amend", amendment, (row, { revision, problem }, sent) => {
    refusals.set(row, problem);
    if (problem) return;
    delete bases.get(row)?.digest;
    row.dataset.revision = row.querySelector(".revision").textContent = revision;
    for (const field of fieldsOf(row)) if (field.name in sent) saved.set(field, sent[field.name] ?? "");
  });
  await assess(edited);
  return edited.filter((row) => refusals.get(row));
}

const actions = {
  acceptRisks() {
    const raised = selectedRows().filter((row) => {
      const field = row.querySelector("[name=risk]");
      const suggested = assessments.get(row)?.suggested_risk;
      if (RISKS.indexOf(suggested) <= RISKS.indexOf(field.value)) return false;
      field.value = suggested;
      return true;
    });
    raised.forEach(draw);
    toast(raised.length ? `Set the risk of ${countTools(raised.length)}.` : "No suggestion is above the risk already set.");
  },
  async save() {
    const failed = await saveEdits(allRows());
    showProblems(failed.length ? [`${countTools(failed.length)} could not be saved. Each row says why.`] : []);
    if (!failed.length) toast("All changes are saved.");
  },
  openPublish() {
    byId("publish-title").textContent = `Publish ${countTools(selectedRows().length)}`;
    offerChoice("accept", isBuilders, (tools) => `Accept the ${tools} that builders wrote, instead of leaving those out`);
    offerChoice("offer", hadAccess, (tools) => `Turn AI access on again for the ${tools} that had it`);
    byId("publish").showModal();
  },
  async publish() {
    const [rows, notes, reopen] = [selectedRows(), byId("notes").value || null, byId("offer").control.checked];
    const accept = byId("accept").control.checked;
    byId("publish").close();
    const unsaved = await saveEdits(rows);
    const published = [];
    const take = (row, { problem }) => {
      refusals.set(row, problem);
      if (problem) return;
      published.push(row);
      row.remove();
    };
    const asReviewed = (row) => ({ ...asSeen(row), seen: bases.get(row) });
    await inBatches(rows.filter((row) => !unsaved.includes(row)), "/bulk/publish", asReviewed, take, { notes, accept });
    const left = rows.filter((row) => row.isConnected);
    const problems = left.length ? [`${countTools(left.length)} could not be published. Each row says why.`] : [];
    const noteClosed = (_, { id, problem }) => problem && problems.push(`${id} is published, but AI access is off. ${problem}`);
    if (reopen) await inBatches(published.filter(hadAccess), "/bulk/ai-access", asSeen, noteClosed, { on: true });
    const total = byId("total");
    total.textContent = countTools((total.dataset.count -= published.length));
    if (!allRows().length && !problems.length) await refresh().then(start);
    await assess(left);
    showSelection();
    showProblems(problems);
    if (published.length) toast(`Published ${countTools(published.length)}.`);
  },
};

function start() {
  for (const field of allRows().flatMap(fieldsOf)) {
    saved.set(field, field.defaultValue ?? field.querySelector("[selected]").value);
  }
  return assess(allRows());
}

document.addEventListener("input", ({ target }) => target.matches("tr [name]") && draw(target.closest("tr")));
addEventListener("beforeunload", (event) => allRows().some((row) => editsOf(row).length) && event.preventDefault());
handleButtons(actions, start);
