// Makes elements. A string always becomes text, and never markup.

/** @typedef {Node | string} Child */

/**
 * @param {string} name A tag and its classes, such as "span.pill.good".
 * @param {Child[]} children
 */
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @param {string} id */
export function find(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Leaves content that has not changed in place, so that a selection in it lasts and a screen reader does not repeat it.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
export function show(parent, ...children) {
  const old = parent.childNodes;
  const same = old.length === children.length && children.every((child, i) => child.isEqualNode(old[i]));
  if (!same) parent.replaceChildren(...children);
}

/**
 * On a phone the headings are hidden, and each cell shows its own.
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  /** @type {(content: Child, column: number) => HTMLElement} */
  const cell = (content, column) => {
    const made = element("td", content);
    made.dataset.heading = headings[column];
    return made;
  };
  return element(
    "table",
    element("thead", element("tr", ...headings.map((heading) => element("th", heading)))),
    element("tbody", ...rows.map((row) => element("tr", ...row.map(cell)))),
  );
}

/**
 * @param {number} part From 0 to 1.
 * @param {string} label
 * @param {string} tone
 */
export function meter(part, label, tone = "plain") {
  const fill = element("span");
  fill.style.width = `${(100 * Math.min(part, 1)).toFixed(1)}%`;
  return element("div.meter", label, element(`div.bar.${tone}`, fill));
}
