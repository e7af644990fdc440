
// The pieces that pages are made of.

const TONES = {
  good: ["ok", "ready", "active", "cached", "answered"],
  warn: ["refused", "resting", "degraded", "paused", "cut_off"],
  faint: ["cancelled", "running", "done", "waiting", "thinking", "answering", "stopped"],
};
const tone = (word) => Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "bad";
const badge = (word) => h(`span.badge.${tone(word)}`, words(word));
const faint = (text) => h("span.faint", text);
const heading = (title, about, ...controls) => h(".heading", h("", h("h1", title), h("p.faint", about)), present(controls).length > 0 && h(".fields", controls));
const empty = (title, about, example) => h(".card.empty", h("h2", title), h("p.faint", about), example && h("pre", example));
const figure = (label, value, note) => h(".card", h("small", label), h("strong", value), h("small", note));
const link = (page, params, ...text) => h("a", { href: `#${page}${query(params)}` }, text);

const facts = (pairs) =>
  h("dl.facts", Object.entries(pairs).map(([name, value]) => value && h("", { key: name }, h("dt", name), h("dd", value))));

// A title that starts with # marks a numeric column. On a narrow screen, each cell shows its column's title.
function table(titles, items, keyOf, cellsOf) {
  const columns = titles.map((title) => ({ name: title.replace("#", ""), kind: title.startsWith("#") ? "number" : "" }));
  const cell = (content, at) => h(`td.${columns[at].kind}`, { "data-title": columns[at].name }, present([content]).length > 0 && h("", content));
  const row = (item, at) => h("tr", { key: keyOf(item) }, cellsOf(item, at).slice(0, columns.length).map(cell));
  const head = h("tr", columns.map(({ name, kind }) => h(`th.${kind}`, { scope: "col" }, name)));
  return h("table", h("thead", head), h("tbody", items.map(row)));
}

const field = (label, control) => h("label", { key: label }, label, control);
const input = (label, name, props) => field(label, h("input", { name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...props }));

// `options` is a list of values, or of pairs of a value and its text.
function select(label, name, options, props) {
  const items = options.map((option) => [option].flat()).map(([value, text]) => h("option", { key: value, value }, text ?? value));
  return field(label, h("select", { name, ...props }, items));
}

// `subject` tells a screen reader which row's button this is.
const button = (label, action, subject) =>
  h("button", { type: "button", onclick: () => act(action), "aria-label": subject && `${label} ${subject}` }, label);
const mainButton = (label, action) => h("button.main", { type: "button", onclick: () => act(action) }, label);

function form(selector, submit, ...parts) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  };
  return h(`form.${selector}`, { onsubmit }, parts);
}

// A search keeps its filters in the address, so that it can be shared and the Back button works.
function searchForm(page, params, ...fields) {
  const search = (filters) => navigate(page, Object.fromEntries(Object.entries(filters).map(([name, value]) => [name, value.trim()])));
  const period = [input("From", "since", { value: params.since, placeholder: "24h, or a date" }), input("To", "until", { value: params.until, placeholder: "now" })];
  const clear = h("button", { type: "reset", onclick: () => navigate(page, {}) }, "Clear");
  return form("card.filters", search, { role: "search" }, fields, period, h(".fields", h("button.main", "Search"), clear));
}

function pager(page, params, cursor) {
  const links = [params.cursor && link(page, { ...params, cursor: "" }, "Newest"), cursor && link(page, { ...params, cursor }, "Older")];
  return present(links).length > 0 && h("nav.pager", { "aria-label": "More results" }, links);
}

// Forms, questions and secrets open in a modal dialog, which is always on screen and which no refresh touches.
const dialog = document.querySelector("dialog");

function openDialog(title, ...parts) {
  render(dialog);
  render(dialog, h("h2", { id: "dialog-title" }, title), parts);
  if (!dialog.open) dialog.showModal();
  (dialog.querySelector("[autofocus]") ?? dialog.querySelector("input, select, button")).focus();
}

const closeButton = (label, props) => h("button", { type: "button", onclick: () => dialog.close(), ...props }, label);

// `submit` may return a function that opens the next dialog.
function openForm(title, verb, submit, ...parts) {
  let isBusy = false;
  const run = async (fields) => {
    if (isBusy) return;
    isBusy = true;
    const alert = dialog.querySelector("[role=alert]");
    render(alert);
    try {
      const next = await submit(fields);
      if (typeof next === "function") next();
      else if (alert.isConnected) dialog.close();
    } catch (error) {
      if (alert.isConnected) render(alert, error.message);
      else state.actionError = error;
    }
    isBusy = false;
    refresh();
  };
  // With no field to fill in, the focus starts on the harmless button.
  const cancel = closeButton("Cancel", { autofocus: present(parts).every((part) => part.selector.startsWith("p")) });
  openDialog(title, form("stack", run, parts, h(".footer", h("p.bad", { role: "alert" }), h(".fields", h("button.main", verb), cancel))));
}

const askFirst = (title, verb, consequence, action) => openForm(title, verb, action, h("p", consequence));
