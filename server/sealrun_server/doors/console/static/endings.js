// A form with data-ends ends access. It is rehearsed first, and if credentials would end, a dialog lists them by person.

import { api, make } from "./console.js";

function describe({ id, kind, name, made_by }) {
  const item = make("li", {}, `${kind}${name === kind ? "" : ` (${name})`}${made_by ? `, made by ${made_by}` : ""}`, make("strong", {}));
  item.dataset.credential = id;
  return item;
}

const subjectOf = ({ person, name, ended }) => person ?? name ?? ended.find((each) => !each.keepable)?.person;

/** Whether more ends than the one credential that was named, and its holder's sessions. */
function saysMore(answer) {
  const others = answer.ended.filter(({ kind, person }) => kind !== "session" || person !== subjectOf(answer));
  return others.length > 1 || others.some(({ kind, keepable }) => keepable || kind === "grant");
}

function listOf(credentials, choice) {
  // An invite stands for nobody, so it is kept by its id.
  const groups = Map.groupBy(credentials, ({ person, id }) => person ?? id);
  const sections = [...groups].map(([key, own]) => {
    const heading = own[0].person ?? "Device invite";
    const box = choice?.(key) && make("input", { type: "checkbox", value: key });
    const title = box ? make("label", { className: "check" }, box, ` Keep: ${heading}`) : make("h3", {}, heading);
    return make("div", {}, title, make("ul", {}, ...own.map(describe)));
  });
  return make("div", { className: "stack ending-list", tabIndex: 0, role: "group", ariaLabel: "Credentials" }, ...sections);
}

function ask(heading, ...content) {
  const dialog = make("dialog", { ariaLabel: heading }, make("div", { className: "stack" }, make("h2", {}, heading), ...content));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue);
    }),
  );
}

const buttons = (...all) => make("form", { method: "dialog", className: "row" }, ...all);

/** The query that carries the person's choices, or null if they cancel. */
export async function choose(method, path, body, question) {
  const plan = await api(method, `${path}?dry_run=true`, body);
  if (!saysMore(plan)) return !question || confirm(question) ? "" : null;
  const [ended, subject] = [plan.ended, subjectOf(plan)];
  const list = listOf(ended, (key) => key !== subject || ended.some((each) => each.person === key && each.keepable));
  const boxes = [...list.querySelectorAll("input")];
  let asked = 0;

  function query() {
    const others = boxes.filter(({ value }) => value !== subject);
    const keepsOthers = others.length > 1 && others.every(({ checked }) => checked);
    const kept = boxes.filter(({ checked, value }) => checked && !(keepsOthers && value !== subject)).map(({ value }) => value);
    const keep = [...kept, ...(keepsOthers ? ["*"] : [])].map((key) => ["keep", key]);
    // One that is made while the dialog is open was never shown.
    const newest = new Date(Math.max(...ended.map(({ created_at }) => Date.parse(created_at))));
    return new URLSearchParams(keep.length ? [...keep, ["keep_until", newest.toISOString()]] : []);
  }

  // Keeping a credential keeps what it led to, so only the server can say what a choice leaves.
  async function markKept() {
    const turn = ++asked;
    end.disabled = true;
    const latest = await api(method, `${path}?dry_run=true&${query()}`, body).catch((error) => (problem.textContent = error.message));
    if (turn !== asked || !latest.kept) return;
    const kept = new Set(latest.kept.map(({ id }) => id));
    for (const item of list.querySelectorAll("li")) {
      const isTicked = item.closest("div").querySelector("input")?.checked;
      item.lastChild.textContent = !kept.has(item.dataset.credential) ? "" : isTicked ? ": stays" : ": stays with its maker";
    }
    problem.textContent = "";
    end.disabled = false;
  }

  function keepAll() {
    boxes.forEach((box) => (box.checked = true));
    markKept();
  }

  const end = make("button", { value: "end", className: "danger" }, boxes.length ? "End the rest" : "End them");
  const problem = make("p", { role: "alert" });
  list.addEventListener("change", markKept);
  const answer = await ask(
    question || "End these credentials?",
    make("p", {}, "These credentials will end, unless they are marked to stay. Whoever made one, or the link that led to it, may know its secret, so keep only those that you trust."),
    list,
    problem,
    buttons(end, ...(boxes.length > 1 ? [make("button", { type: "button", onclick: keepAll }, "Keep all")] : []), make("button", { autofocus: true }, "Cancel")),
  );
  if (answer !== "end") return null;
  return query().size ? `?${query()}` : "";
}

export function report(answer) {
  if (!saysMore(answer)) return;
  const losesWayIn = answer.ended.some(({ kind }) => kind === "password" || kind === "passkey");
  ask(
    "These credentials have ended",
    listOf(answer.ended),
    ...(losesWayIn ? [make("p", {}, "Anyone who now has neither a password nor a passkey needs a new sign-in link from an admin.")] : []),
    ...(answer.kept.length ? [make("h2", {}, "These stay"), listOf(answer.kept)] : []),
    buttons(make("button", { className: "primary" }, "Done")),
  );
}
