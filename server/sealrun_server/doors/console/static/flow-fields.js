// The fields of one step, and "Insert variable" beside those that take one.
import { make } from "./console.js";
import { KINDS, checkJson } from "./editor-fields.js";
import { isObject, kindOf } from "./flow-steps.js";

const TYPES = { string: "Text", integer: "Whole number", number: "Number", boolean: "True or false", array: "List, as JSON", object: "Object, as JSON" };
const byId = (id) => document.getElementById(id);
export const button = (text, onclick, more = {}) => make("button", { type: "button", textContent: text, onclick, ...more });
let made = 0;
const refreshers = new WeakMap();

/** Shows the values that were changed from elsewhere. */
export const refreshFields = (place) => place.querySelectorAll("input, textarea").forEach((control) => refreshers.get(control)?.());

/** One "name: what it holds" on each line. */
const ANSWER_FIELDS = {
  show: (fields) =>
    (Array.isArray(fields) ? fields : Object.entries(fields ?? {}).map(([name, about]) => (about ? `${name}: ${about.replace?.(/\s+/g, " ")}` : name))).join("\n"),
  read(text) {
    const lines = text.split("\n").filter((line) => line.trim()).map((line) => line.match(/([^:]*):?(.*)/));
    return lines.length ? Object.fromEntries(lines.map(([, name, about]) => [name.trim(), about.trim()])) : undefined;
  },
};

function insert(control, expression, { bare, whole }) {
  const before = control.value.slice(0, control.selectionStart);
  const inQuotes = before.replace(/\\./g, "").split('"').length % 2 === 0;
  let text = bare || before.lastIndexOf("{{") > before.lastIndexOf("}}") ? expression : `{{${expression}}}`;
  if (control.dataset.kind === "nested" && /^\s*(\[|\{(?!\{))/.test(before)) {
    text = inQuotes ? JSON.stringify(text).slice(1, -1) : JSON.stringify(text);
  }
  if (whole) control.select();
  control.setRangeText(text, control.selectionStart, control.selectionEnd, "end");
  control.dispatchEvent(new Event("input", { bubbles: true }));
  control.focus();
}

/** `flow` gives `changed()`, `renaming(step)`, `outline()` as last drawn, and `settled()`, which waits until that is current. */
export function fieldMaker(flow) {
  async function offer(control, { at, bare, secret }) {
    if (!(await flow.settled())) return;
    const { variables, readable, secrets } = flow.outline();
    const offered = secret
      ? secrets.map((name) => [name, "A secret input"])
      : (readable[at()] ?? []).flatMap((group) => variables[group]);
    const choose = (expression) => {
      byId("variables").close();
      insert(control, expression, { bare, whole: secret });
    };
    const rows = offered.map(([expression, about]) =>
      make("li", {}, make("button", { type: "button", onclick: () => choose(expression) }, make("code", {}, expression), make("small", {}, about))),
    );
    const filter = byId("variable-filter");
    filter.value = "";
    filter.oninput = () => {
      for (const row of rows) row.hidden = !row.querySelector("code").textContent.toLowerCase().includes(filter.value.trim().toLowerCase());
      byId("no-variables").hidden = rows.some((row) => !row.hidden);
    };
    filter.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      rows.find((row) => !row.hidden)?.firstChild.click();
    };
    filter.oninput();
    byId("variable-list").replaceChildren(...rows);
    byId("variables").showModal();
  }

  /** A control that writes only `owner[name]`, and only when it is edited. */
  function field(label, owner, name, { kind = "text", type, rows, options, suggestions, hint, variables, edited, ...more } = {}) {
    const { show, read } = KINDS[kind] ?? ANSWER_FIELDS;
    const id = `step-field-${++made}`;
    const choices = options?.map(([value, text]) => new Option(text, value)) ?? [];
    const control = make(options ? "select" : rows ? "textarea" : "input", { id, ...(rows && { rows }), ...more }, ...choices);
    control.dataset.kind = kind;
    const stored = () => show(Object.hasOwn(owner, name) ? owner[name] : undefined);
    let known = stored();
    control.value = known;
    refreshers.set(control, () => {
      if (stored() !== known) control.value = known = stored();
    });
    if (options && control.selectedIndex < 0) control.selectedIndex = 0;
    checkJson(control);
    control.oninput = () => {
      const value = read(control.value, { type });
      if (value === undefined) delete owner[name];
      else owner[name] = value;
      known = stored();
      checkJson(control);
      edited?.();
      flow.changed();
    };
    const head = make("span", { className: "field-head" }, make("label", { htmlFor: id }, label));
    if (variables) {
      head.append(button("Insert variable", () => offer(control, variables), { className: "quiet", ariaLabel: `Insert variable into ${label}` }));
    }
    const whole = make("div", { className: "field" }, head, control);
    if (hint) {
      whole.append(make("small", { id: `${id}-hint` }, hint));
      control.setAttribute("aria-describedby", `${id}-hint`);
    }
    if (Array.isArray(suggestions)) {
      whole.append(make("datalist", { id: `${id}-list` }, ...suggestions.map((value) => new Option(KINDS.default.show(value)))));
    }
    if (suggestions) control.setAttribute("list", Array.isArray(suggestions) ? `${id}-list` : suggestions);
    return whole;
  }

  function argumentFields(step, tool) {
    const at = () => step.key;
    const given = (step.arguments = isObject(step.arguments) ? step.arguments : {});
    const parameters = tool?.parameters ?? [];
    const fields = parameters.map(({ name, type = "string", description, required, default: fallback, allowed, secret }) => {
      const nested = type === "array" || type === "object";
      const needed = required && fallback == null;
      return field(name, given, name, {
        type,
        kind: nested ? "nested" : "default",
        rows: nested && 2,
        suggestions: !nested && (allowed ?? (type === "boolean" && [true, false])),
        placeholder: fallback == null ? "" : `Default: ${KINDS.default.show(fallback)}`,
        hint: [secret ? "Secret: take it from a secret input" : TYPES[type], needed && "required", description].filter(Boolean).join(" · "),
        variables: { at, secret },
      });
    });
    // What an earlier tool took stays in sight until its author empties it.
    for (const name of Object.keys(given).filter((name) => !parameters.some((each) => each.name === name))) {
      fields.push(field(name, given, name, { kind: "nested", hint: "Not a parameter of this tool. Empty it to remove it." }));
    }
    if (tool?.needs_device || step.device) {
      fields.push(field("Device", step, "device", { placeholder: "The call's device", variables: { at } }));
    }
    return fields;
  }

  function stepFields(step) {
    const variables = { at: () => step.key };
    const grid = (...fields) => make("div", { className: "grid tight" }, ...fields);
    let follow;
    const key = field("Key", step, "key", {
      hint: "Later steps read it by this name, and follow when it changes",
      onfocus: () => (follow = flow.renaming(step)),
      edited: () => follow(),
    });
    const own = {
      tool: () => [
        field("Tool", step, "tool", { suggestions: "callable-tools", placeholder: "Search the published tools" }),
        make("div", { className: "stack arguments" }),
      ],
      branch: () => [],
      loop: () => [
        field("List", step, "loop", { kind: "nested", rows: 1, hint: "A variable that holds a list, or a list as JSON", variables }),
        grid(
          field("Order", step, "parallel", { kind: "json", options: [["", "In sequence"], ["true", "In parallel"]] }),
          field("Most items", step, "max_items", { kind: "json", placeholder: "100" }),
          field("When one fails", step, "on_failure", { options: [["", "Stop"], ["skip", "Skip it"]] }),
        ),
      ],
      model: () => [
        field("Prompt", step, "prompt", { rows: 4, variables }),
        field("Fields of the answer", step, "fields", { kind: "answer", rows: 2, hint: "One on each line, as name: what it holds. With none, the answer is text." }),
        field("Temperature", step, "temperature", { kind: "json", placeholder: "0", hint: "From 0 to 2. Anthropic's models take none" }),
      ],
    };
    return [...own[kindOf(step)](), key];
  }

  return { field, stepFields, argumentFields };
}
