// Builds and updates the page. Text only ever becomes a text node or an attribute's value, never markup.

export const byId = (id) => document.getElementById(id);

// These could reorder or hide what surrounds them.
const steering = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\p{Bidi_Control}]/gu;

export const printable = (text) => String(text).replace(steering, "");

const present = (value) => value !== undefined && value !== null && value !== false;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) {
    if (present(child) && child !== "") element.append(child instanceof Node ? child : printable(child));
  }
  return element;
}

// h("p.a.b", {title: "t"}, children...) is an element with the classes a and b. The attributes may be left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, rest);
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// update makes an element hold these children, touching only what differs, so that focus, selection, scrolling and
// a screen reader's place survive. Children with a data-key keep their identity when they move.
export function update(element, ...children) {
  const focused = document.activeElement;
  patchChildren(element, fill(document.createDocumentFragment(), {}, children));
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

const keyOf = (node) => node.dataset?.key;

function patchChildren(have, want) {
  const wanted = [...want.childNodes];
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const node of [...have.childNodes]) {
    if (keyOf(node) === undefined) continue;
    if (keys.has(keyOf(node))) keyed.set(keyOf(node), node);
    else node.remove();
  }
  let next = have.firstChild;
  for (const node of wanted) {
    const key = keyOf(node);
    const old = key === undefined ? (next && keyOf(next) === undefined ? next : null) : keyed.get(key);
    keyed.delete(key);
    if (old?.nodeName !== node.nodeName) {
      have.insertBefore(node, next);
      continue;
    }
    if (old === next) next = next.nextSibling;
    else have.insertBefore(old, next);
    patch(old, node);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

function patch(have, want) {
  if (have.isEqualNode(want)) return;
  if (have.nodeType === Node.TEXT_NODE) {
    have.data = want.data;
    return;
  }
  for (const name of have.getAttributeNames()) {
    if (!want.hasAttribute(name)) have.removeAttribute(name);
  }
  for (const { name, value } of want.attributes) {
    if (have.getAttribute(name) !== value) have.setAttribute(name, value);
  }
  patchChildren(have, want);
}
