// Making elements. Strings only ever become text nodes, so nothing that a user typed is markup.

function fill(element, tagClasses, attributes, children) {
  if (attributes?.constructor !== Object) [attributes, children] = [{}, [attributes, ...children]];
  if (tagClasses.length) element.setAttribute("class", tagClasses.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** h("p.note", { id: "x" }, "text", child, [more]); the attributes may be left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, attributes, children);
}

export function svg(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(element, classes, attributes, children);
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setAttribute(element, name, value) {
  if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
}

export const isShown = (element) => !element.closest("[hidden]");

export function card(title, extras, ...body) {
  return h("section.card", h("header", h("h2", title), extras), ...body);
}

export const fixed = (value, digits = 0) =>
  (Number(value.toFixed(digits)) + 0).toFixed(digits).replace("-", "−");

export const capital = (text) => text[0].toUpperCase() + text.slice(1);

export const hertz = (hz) => (hz < 1000 ? `${hz}` : `${hz / 1000}k`);
