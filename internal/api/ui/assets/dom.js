// Describes elements, and brings the document into line with a description. Strings only ever
// become text nodes or attribute values. Elements are kept wherever they can be, so that a live
// update moves no focus, selection or scroll position.

/**
 * @typedef {string | number | boolean | undefined | ((event: Event) => void)} Value
 * @typedef {Record<string, Value>} Attributes "key" names an element among its siblings; "onclick" and the like listen.
 * @typedef {{tag: string, attributes: Attributes, children: View[]}} Description
 * @typedef {Description | Node | string | number | false | null | undefined | Views} View
 * @typedef {{[index: number]: View, length: number, flat: unknown}} Views An array; JSDoc cannot spell one that nests.
 */

const svgNamespace = 'http://www.w3.org/2000/svg';

/** @type {WeakMap<Node, Description>} */
const described = new WeakMap();

/**
 * @param {string} tag
 * @param {Attributes | string} attributes A string is the class.
 * @param {...View} children
 * @returns {Description}
 */
export function h(tag, attributes = {}, ...children) {
  return { tag, attributes: typeof attributes === 'string' ? { class: attributes || undefined } : attributes, children };
}

/**
 * Makes the children of parent what view describes. A Node in a view is used as it is.
 * @param {Element} parent
 * @param {View} view
 */
export function render(parent, view) {
  /** @type {Map<string, Node[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const description = described.get(node);
    if (description || node instanceof Text) {
      const kind = kindOf(description ?? '');
      spare.get(kind)?.push(node) ?? spare.set(kind, [node]);
    }
  }
  const nodes = flatten(view).map(child => (child instanceof Node ? child : update(parent, spare.get(kindOf(child))?.pop(), child)));
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) {
    if (!kept.has(node)) node.remove();
  }
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {View} view */
function flatten(view) {
  const all = /** @type {unknown[]} */ ([view]).flat(Infinity).filter(child => child || child === 0);
  return /** @type {(Description | Node | string)[]} */ (all.map(child => (typeof child === 'number' ? String(child) : child)));
}

/** @param {Description | string} child */
function kindOf(child) {
  return typeof child === 'string' ? '' : `${child.tag} ${child.attributes.key ?? ''}`;
}

/**
 * @param {Element} parent
 * @param {Node | undefined} node One of the same kind, to use again.
 * @param {Description | string} child
 * @returns {Node}
 */
function update(parent, node, child) {
  if (typeof child === 'string') {
    if (node && node.nodeValue !== child) node.nodeValue = child;
    return node ?? new Text(child);
  }
  const drawn = child.tag === 'svg' || parent.namespaceURI === svgNamespace;
  const element = /** @type {HTMLElement | SVGElement} */ (
    node ?? (drawn ? document.createElementNS(svgNamespace, child.tag) : document.createElement(child.tag))
  );
  const before = described.get(element)?.attributes ?? {};
  described.set(element, child);
  // Children come first, because a select's value must name one of them.
  render(element, child.children);
  for (const name of Object.keys({ ...before, ...child.attributes })) {
    if (name !== 'key' && before[name] !== child.attributes[name]) assign(element, name, child.attributes[name]);
  }
  return element;
}

/**
 * @param {HTMLElement | SVGElement} element
 * @param {string} name
 * @param {Value} value
 */
function assign(element, name, value) {
  if (name.startsWith('on')) Reflect.set(element, name, value);
  else if (name === 'value' && element.localName !== 'option') Reflect.set(element, name, value ?? '');
  // The content security policy forbids the attribute, but not the object.
  else if (name === 'style') element.style.cssText = String(value ?? '');
  else if (value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? '' : String(value));
}
