// Which trials pass the filter box, the state chips and the ranges dragged on an axis.

// Quoted text, an operator, a joining sign, or a word. A comma within a word is part of it.
const TOKEN = /"[^"]*"|'[^']*'|[<>=!]+|&&?|\|\|?|,|[^\s<>=!&|,]+(,[^\s<>=!&|,]+(?=\s|,|$))*/g;
const COMPARISONS = new Map([
  ["<", (a, b) => a < b],
  ["<=", (a, b) => a <= b],
  [">", (a, b) => a > b],
  [">=", (a, b) => a >= b],
  ["=", (a, b) => a === b],
  ["==", (a, b) => a === b],
  ["!=", (a, b) => a !== b],
]);

const isOperator = (token) => /^[<>=!]+$/.test(token ?? "");
const unquote = (token) => token.replace(/^(["'])(.*)\1$/, "$2");
const asNumber = (text) => (text.trim() ? Number(text) : NaN);

class NotUnderstood extends Error {}

// Each name that a term may use, with the way to a trial's value. Later ones win a shared name.
function fieldsOf(view) {
  const metrics = new Set();
  for (const trial of view.trials) trial.metrics.forEach((_, name) => metrics.add(name));
  return new Map([
    ["trial", (trial) => trial.number],
    ["state", (trial) => trial.state],
    ["value", (trial) => trial.value],
    ["machine", (trial) => trial.machine],
    ["seconds", secondsOf],
    ...(view.points ? [["mean", (trial) => view.pointOf.get(trial)?.value]] : []),
    ...(view.scope.objectives.length
      ? [["front", (t) => (isOnFront(t, view) ? "yes" : "no")]]
      : []),
    ...[...metrics].map((name) => [name, (trial) => trial.metrics.get(name)]),
    [view.valueName, (trial) => trial.value],
    ...view.parameterNames.map((name) => [name, (trial) => trial.parameters.get(name)]),
  ]);
}

// By its exact name, else in any case, else by the end of a dotted name.
function findField(token, fields) {
  const [word, names] = [unquote(token), [...fields.keys()]];
  if (fields.has(word)) return word;
  const lower = word.toLowerCase();
  const isEnd = (name) => [".", "/"].some((mark) => name.endsWith(mark + lower));
  for (const fits of [(name) => name === lower, isEnd]) {
    const found = names.filter((name) => fits(name.toLowerCase()));
    if (found.length > 1) throw new NotUnderstood(`${word} could be ${found.join(" or ")}`);
    if (found.length) return found[0];
  }
  return null;
}

function wordsOf(trial) {
  const { number, state, machine, reason, value, warnings, parameters } = trial;
  trial.words ??= [number, state, machine, reason, value, warnings, ...parameters.values()]
    .join("\n")
    .toLowerCase();
  return trial.words;
}

function comparison(left, operator, right, view) {
  const fields = remembered(view, "fields", () => fieldsOf(view));
  const compare = COMPARISONS.get(operator);
  if (!compare) throw new NotUnderstood(`${operator} is none of <, <=, >, >=, = and !=`);
  const isReversed = !Number.isNaN(asNumber(left)) && !fields.has(left);
  const name = findField(isReversed ? right : left, fields);
  if (name === null) {
    const known = clip([...fields.keys()].reverse().join(", "), 160);
    throw new NotUnderstood(`nothing is named ${isReversed ? right : left}. Names are ${known}`);
  }
  const text = unquote(isReversed ? left : right).toLowerCase();
  const [of, number, orders] = [fields.get(name), asNumber(text), /[<>]/.test(operator)];
  if (orders && Number.isNaN(number)) throw new NotUnderstood(`${text} is not a number`);
  const values = view.trials.map(of).filter((value) => value != null);
  if (values.length && orders && !values.some(isNumber)) {
    throw new NotUnderstood(`${name} is text, which has no order`);
  }
  if (values.length && Number.isNaN(number) && values.every(isNumber)) {
    throw new NotUnderstood(`${text} is not a number`);
  }
  const word = text === "none" && values.includes("null") ? "null" : text; // as Python spells it
  return (trial) => {
    const value = of(trial);
    if (isNumber(value)) return isReversed ? compare(number, value) : compare(value, number);
    return value != null && !orders && compare(value.toLowerCase(), word);
  };
}

// `parts` is one word, or operands with operators between them, as in `1e-4 < lr < 1e-2`.
function termTest(parts, view) {
  const whole = unquote(parts.join("")).toLowerCase();
  const byText = (trial) => wordsOf(trial).includes(whole);
  try {
    if (parts.length % 2 === 0 || parts.some((part, at) => isOperator(part) !== (at % 2 === 1))) {
      throw new NotUnderstood("a comparison needs a name and a value");
    }
    if (parts.some((part) => part === unquote(part) && /^(not|in)$|^[("']|\)$/i.test(part))) {
      throw new NotUnderstood("brackets, open quotes, `in` and `not` are not supported");
    }
    if (parts.length === 1) return byText;
    const tests = [];
    for (let at = 1; at < parts.length; at += 2) {
      tests.push(comparison(parts[at - 1], parts[at], parts[at + 1], view));
    }
    return (trial) => tests.every((test) => test(trial));
  } catch (error) {
    // A value or a reason may itself hold such text, as in `CUDA_LAUNCH_BLOCKING=1`.
    const isText = error instanceof NotUnderstood && /\W/.test(whole) && view.trials.some(byText);
    if (isText) return byText;
    throw error;
  }
}

// Terms side by side must all hold, and `or` stands between such groups.
function parseQuery(query, view) {
  const tokens = query.replace(/[‘’]/g, "'").replace(/[“”]/g, '"').match(TOKEN) ?? [];
  const [groups, problems] = [[[]], []];
  while (tokens.length) {
    const parts = [tokens.shift()];
    if (/^(or|\|\|?)$/i.test(parts[0])) groups.push([]);
    if (/^(or|\|\|?|and|&&?|,)$/i.test(parts[0])) continue;
    while (tokens.length && (isOperator(tokens[0]) || isOperator(parts.at(-1)))) {
      parts.push(tokens.shift());
    }
    try {
      groups.at(-1).push(termTest(parts, view));
    } catch (error) {
      if (!(error instanceof NotUnderstood)) throw error;
      problems.push(`Not understood, and left out: ${parts.join("")} (${error.message}).`);
    }
  }
  const used = groups.filter((tests) => tests.length);
  const passes = (trial) => used.some((tests) => tests.every((test) => test(trial)));
  return { test: used.length ? passes : () => true, problems };
}

// A range's key names its axis. An end that is null is open, and so is null in `others`: not set.
function rangeTest(key, { numbers, others }, view) {
  const name = key.slice(key.indexOf(" ") + 1);
  const isMetric = key.startsWith("metric ");
  return (trial) => {
    const mark = view.pointOf.get(trial) ?? trial;
    if (key === "value") return isWithin(mark.value, numbers);
    const value = (isMetric ? mark.metrics : trial.parameters).get(name);
    return isNumber(value) ? isWithin(value, numbers) : others.includes(value ?? null);
  };
}

const isWithin = (value, ends) =>
  isNumber(value) && ends != null && value >= (ends[0] ?? value) && value <= (ends[1] ?? value);

// Sets what is `shown`. A point is drawn if any of its trials passes.
function applyFilter(view) {
  const { test, problems } = parseQuery(choice.query, view);
  const tests = [test, ...[...choice.ranges].map(([key, range]) => rangeTest(key, range, view))];
  if (choice.states.size) tests.push((trial) => choice.states.has(trial.state));
  view.shown = view.trials.filter((trial) => tests.every((each) => each(trial)));
  const kept = view.points && new Set(view.shown.map((trial) => view.pointOf.get(trial)));
  view.shownMarks = view.points?.filter((point) => kept.has(point)) ?? view.shown;
  view.scored = view.shownMarks.filter((mark) => isNumber(view.score(mark)));
  view.failed = view.shown.filter((trial) => trial.state === "failed");
  say(find("#not-understood"), problems.join("\n"));
  find("#filter").setAttribute("aria-invalid", problems.length > 0);
}
