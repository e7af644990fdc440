"use strict";

// Pages describe their elements with `h`, and `render` changes only what differs from the last description. So a refresh
// leaves drafts, focus, selections and open menus alone. Text only ever becomes a text node, and is never parsed as HTML.

class View {
  props = {};
  children = [];

  constructor(selector) {
    this.selector = selector;
  }
}

const present = (parts) => parts.flat(Infinity).filter((part) => part || part === 0);

// `selector` is a tag and classes. An object among the parts sets properties, of which `key` identifies a list's item.
function h(selector, ...parts) {
  const view = new View(selector);
  for (const part of present(parts)) {
    if (typeof part === "object" && !(part instanceof View)) Object.assign(view.props, part);
    else view.children.push(part);
  }
  return view;
}

const viewOf = new WeakMap();
const identity = (view) => (view instanceof View ? `${view.selector} ${view.props.key ?? ""}` : "text");

function render(parent, ...parts) {
  const spare = Map.groupBy(parent.childNodes, (node) => (viewOf.has(node) ? identity(viewOf.get(node)) : "foreign"));
  const nodes = present(parts).map((view) => update(spare.get(identity(view))?.shift() ?? create(view), view));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving a node takes the focus from it, so the others are moved around the one that has it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create(view) {
  if (!(view instanceof View)) return document.createTextNode("");
  const [tag, ...classes] = view.selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  return element;
}

function update(node, view) {
  const before = viewOf.get(node)?.props ?? {};
  viewOf.set(node, view);
  if (!(view instanceof View)) {
    if (node.data !== String(view)) node.data = view;
    return node;
  }
  render(node, view.children);
  for (const name of Object.keys({ ...before, ...view.props })) {
    const value = view.props[name];
    if (name === "key" || value === before[name]) continue;
    // An `on...` property cancels its event when the handler returns false, so the result is dropped.
    if (name.startsWith("on")) node[name] = value && ((event) => void value(event));
    else if (name === "style") Object.assign(node.style, value);
    else if (name === "value") node.value = value ?? "";
    else if (value === undefined || value === null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  return node;
}
