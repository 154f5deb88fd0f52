// What the catalog and the review table share: a selection of rows, and buttons that act on it.

export const byId = (id) => document.getElementById(id);
export const allRows = () => [...document.querySelectorAll("tr[data-id]")];
export const selectedRows = () => allRows().filter((row) => row.querySelector(".select").checked);
export const asSeen = ({ dataset }) => ({ id: dataset.id, revision: Number(dataset.revision) });
export const countTools = (count) => `${count} tool${count === 1 ? "" : "s"}`;

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function showProblems(lines) {
  const notice = byId("problems");
  if (!notice) return;
  Object.assign(notice, { hidden: !lines.length, textContent: lines.join("\n") });
  notice.scrollIntoView({ block: "nearest" });
}

export function showSelection() {
  if (!byId("selected")) return;
  const count = selectedRows().length;
  const every = count > 0 && count === allRows().length;
  byId("selected").textContent = count ? `${count} selected` : "";
  Object.assign(byId("select-all"), { checked: every, indeterminate: count > 0 && !every });
  for (const button of document.querySelectorAll("[data-needs-selection]")) button.disabled = !count;
}

// A button's data-do names its action. They run one after another, each seeing what the last left.
export function handleButtons(actions, first) {
  const waiting = new Set();
  let last = Promise.resolve();
  const enqueue = (action, button) => {
    waiting.add(action);
    byId("main").ariaBusy = "true";
    last = last
      .then(() => action(button))
      .catch((error) => showProblems([error.message]))
      .finally(() => {
        waiting.delete(action);
        byId("main").ariaBusy = String(waiting.size > 0);
      });
  };
  document.addEventListener("click", ({ target }) => {
    const name = target.dataset.do;
    if (name === "close") target.closest("dialog").close();
    else if (name && !waiting.has(actions[name])) enqueue(actions[name], target);
  });
  if (first) enqueue(first);
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "select-all") for (const row of allRows()) row.querySelector(".select").checked = target.checked;
  showSelection();
});
addEventListener("pageshow", showSelection);
