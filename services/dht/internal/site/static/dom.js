// Builds elements and formats values. Strings only ever become text nodes or attribute values.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

// el("a.button", { href }, "text") makes an element. The attributes may be left out.
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return fill(node, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// patch makes a node's children like the given ones. What has not changed stays, with its focus and selection.
export function patch(parent, children) {
  children.forEach((child, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (old.cloneNode().isEqualNode(child.cloneNode())) patch(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

export async function api(path, options) {
  const response = await fetch(`/api/${path}`, options);
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { hash: body.hash, status: response.status });
  return body;
}

export const number = (n) => Math.round(n).toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}`;

export function ago(time) {
  const seconds = Date.now() / 1000 - time;
  for (const [unit, size] of Object.entries({ day: 86400, hour: 3600, minute: 60 })) {
    if (seconds >= size) return `${count(Math.floor(seconds / size), unit)} ago`;
  }
  return "just now";
}

const regions = new Intl.DisplayNames("en", { type: "region" });
export const countryName = (code) => (/^[A-Z]{2}$/.test(code) ? regions.of(code) : code);
