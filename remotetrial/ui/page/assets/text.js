// Turning values into text and elements. Users' text enters the document only as text nodes.

const find = (selector) => document.querySelector(selector);

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.addEventListener("click", value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

// Leaves equal content alone, so that a live update takes away no selection, scroll or focus.
function fill(parent, children) {
  const old = parent.childNodes;
  if (old.length === children.length && children.every((node, at) => node.isEqualNode(old[at]))) {
    return false;
  }
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...children);
  if (key) parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  return true;
}

function say(node, text) {
  node.hidden = !text;
  if (node.textContent !== (text ?? "")) node.textContent = text ?? "";
}

const badge = (state) => element("span", { class: "state", "data-state": state }, state);
const warning = (text) => element("p", { class: "alert warning" }, `Warning: ${text}`);
const isNumber = (value) => typeof value === "number";
const count = (number) => number.toLocaleString("en-US");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const percent = (share) => `${Math.round(100 * share)}%`;
const collate = new Intl.Collator("en", { numeric: true }).compare;

function short(value, digits = 4) {
  if (!isNumber(value)) return value ?? "";
  const size = Math.abs(value);
  if (size < 1e15 && (Number.isInteger(value) || size >= 10 ** digits)) return value.toFixed(0);
  const rounded = Number(value.toPrecision(digits));
  return size < 1e-4 || size >= 1e15 ? rounded.toExponential() : String(rounded);
}

function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 59.5) return `${Number(seconds.toPrecision(2))} s`;
  const whole = Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  if (hours >= 48) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  return hours
    ? `${hours} h ${minutes} min`
    : `${minutes} min ${String(whole % 60).padStart(2, "0")} s`;
}

function moment(seconds, timeStyle = "medium") {
  if (seconds == null) return "";
  return new Date(1000 * seconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle });
}

const placeName = (machine, gpus) =>
  gpus?.length ? `${machine} · GPU ${gpus.join(", ")}` : machine;

// Numbers first, then text.
function compareCells(a, b) {
  if (isNumber(a) !== isNumber(b)) return isNumber(a) ? -1 : 1;
  return isNumber(a) ? a - b : collate(a, b);
}

// Short labels that differ wherever the values do. Names often differ only at their ends.
function distinctLabels(values, length) {
  const shorten = (value, room) => {
    if (value === undefined) return "not set";
    if (isNumber(value)) return short(value, Math.min(17, 4 + room - length));
    const head = Math.floor((room - 1) / 2);
    return value.length > room ? `${value.slice(0, head)}…${value.slice(head + 1 - room)}` : value;
  };
  for (let room = length; room <= 4 * length; room += 2) {
    const labels = values.map((value) => shorten(value, room));
    if (new Set(labels).size === labels.length) return labels;
  }
  return values.map((value, at) => `${shorten(value, length)} (${at + 1})`);
}

// `options` are pairs of a value and its label.
function menu(select, options, chosen) {
  fill(
    select,
    options.map(([value, label]) => element("option", { value }, label)),
  );
  if (select.value !== chosen) select.value = chosen;
}

const headRow = (cells) =>
  element("thead", {}, element("tr", {}, ...cells.map((cell) => element("th", {}, cell))));

function trialLink(number, text = `Trial ${number}`) {
  const onclick = (event) => {
    event.stopPropagation();
    actions.open(number);
  };
  return element("button", { class: "link", "data-key": `trial ${number}`, onclick }, text);
}

function debounced(action, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
