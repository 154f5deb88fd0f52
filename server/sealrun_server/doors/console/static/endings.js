// A form with data-ends ends access. It is rehearsed first, and if credentials would end, a dialog lists them by person.

import { api, make } from "./console.js";

const describe = ({ kind, name, made_by }) =>
  make("li", {}, `${kind}${name === kind ? "" : ` (${name})`}${made_by ? `, made by ${made_by}` : ""}`);

const subjectOf = ({ person, name, ended }) => person ?? name ?? ended.find((each) => !each.keepable)?.person;

/** Whether more ends than the one credential that was named, and its holder's sessions. */
function saysMore(answer) {
  const others = answer.ended.filter(({ kind, person }) => kind !== "session" || person !== subjectOf(answer));
  return others.length > 1 || others.some(({ keepable }) => keepable);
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
  const all = make("button", { type: "button", onclick: () => boxes.forEach((box) => (box.checked = true)) }, "Keep all");
  const answer = await ask(
    question || "End these credentials?",
    make("p", {}, "These credentials will end. Whoever made one may know its secret, so keep only those that you trust."),
    list,
    buttons(make("button", { value: "end", className: "danger" }, boxes.length ? "End the rest" : "End them"), ...(boxes.length > 1 ? [all] : []), make("button", { autofocus: true }, "Cancel")),
  );
  if (answer !== "end") return null;
  const others = boxes.filter(({ value }) => value !== subject);
  const keepsOthers = others.length > 1 && others.every(({ checked }) => checked);
  const kept = boxes.filter(({ checked, value }) => checked && !(keepsOthers && value !== subject)).map(({ value }) => value);
  const query = new URLSearchParams([...kept, ...(keepsOthers ? ["*"] : [])].map((key) => ["keep", key]));
  return query.size ? `?${query}` : "";
}

export function report(answer) {
  if (saysMore(answer)) ask("These credentials have ended", listOf(answer.ended), buttons(make("button", { className: "primary" }, "Done")));
}
