"use strict";

// Builds an element. Text is only ever set as a text node or a property, and never parsed as HTML.
function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  for (const part of parts.flat(Infinity).filter((part) => part || part === 0)) {
    if (typeof part !== "object" || part instanceof Node) element.append(part);
    else for (const [name, value] of Object.entries(part)) {
      if (name === "style") Object.assign(element.style, value);
      else element[name] = value;
    }
  }
  return element;
}

class Locked extends Error {}

async function send(path, { headers, body, ...options } = {}) {
  const key = sessionStorage.getItem("key");
  const authorization = key ? { authorization: `Bearer ${key}` } : {};
  // Derived from the page's own path, so that Waypost can be served under a prefix.
  const url = location.pathname.replace(/\/ui(\/.*)?$/, path);
  return fetch(url, { ...options, headers: { ...authorization, ...headers }, body: body && JSON.stringify(body) });
}

async function api(path, options) {
  const response = await send(path, options);
  const body = response.status === 204 ? null : await response.json();
  if (response.status === 401 || body?.error?.code === "admin_only") throw new Locked();
  if (!response.ok) throw new Error(body.error.message);
  return body;
}

const count = (number) => number.toLocaleString("en", { notation: number < 1e5 ? "standard" : "compact" });
const percent = (part, whole) => `${whole ? Math.round((1000 * part) / whole) / 10 : 0}%`;

function dollars(usd) {
  const digits = usd > 0 && usd < 0.1 ? 4 : 2;
  return usd === null ? "unpriced" : `$${usd.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

function duration(ms) {
  const [size, unit] = [[864e5, "d"], [36e5, "h"], [6e4, "min"], [1e3, "s"]].find(([size]) => ms >= size) ?? [1, "ms"];
  return `${Math.round((10 * ms) / size) / 10} ${unit}`;
}

const TONES = { ok: "good", ready: "good", active: "good", cached: "good", refused: "warn", resting: "warn", cancelled: "", running: "", paused: "warn", done: "" };
const tone = (word) => TONES[word] ?? "bad";
const badge = (word) => h(`span.badge.${tone(word)}`, word.replaceAll("_", " "));
const heading = (title, about, ...controls) => h(".heading", h("", h("h1", title), h("p.faint", about)), h(".fields", controls));
const empty = (title, about, example) => h(".card.empty", h("h2", title), h("p.faint", about), example && h("pre", example));
const field = (label, control) => h("label", label, control);
const figure = (label, value, note) => h(".card", h("small", label), h("strong", value), h("small", note));

const facts = (pairs) =>
  h("dl.facts", Object.entries(pairs).map(([name, value]) => value && h("", h("dt", name), h("dd", value))));

// A title that starts with # marks a numeric column.
function table(titles, rows) {
  const cell = (tag) => (content, at) => h(`${tag}.${titles[at].startsWith("#") ? "number" : ""}`, content);
  const head = h("tr", titles.map((title) => title.replace("#", "")).map(cell("th")));
  return h(".scroll", { tabIndex: 0 }, h("table", h("thead", head), h("tbody", rows.map((row) => h("tr", row.map(cell("td")))))));
}

// What the operator has chosen on each page, kept while they move between pages.
const chosen = { days: "30", by: "model", show: "all", job: null };

function choice(label, name, options) {
  const onchange = (event) => act(() => (chosen[name] = event.target.value));
  const items = Object.entries(options).map(([value, text]) => h("option", { value, selected: chosen[name] === value }, text));
  return field(label, h("select", { id: name, onchange }, items));
}

const button = (id, label, action) => h("button", { id, type: "button", onclick: () => act(action) }, label);

function form(selector, submit, ...parts) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  };
  return h(`form.${selector}`, { onsubmit }, parts);
}
