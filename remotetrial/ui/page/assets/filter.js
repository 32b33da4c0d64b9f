// Which trials pass the filter box, the state chips and the ranges dragged on an axis.

const TERM = /(?:("[^"]*"|[^\s"<>=!]+)\s*(<=|>=|!=|=|<|>)\s*)?("[^"]*"|\S+)/g;
const COMPARISONS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  "=": (a, b) => a === b,
  "!=": (a, b) => a !== b,
};
const FIELDS = new Map([
  ["trial", (trial) => trial.number],
  ["state", (trial) => trial.state],
  ["value", (trial) => trial.value],
  ["machine", (trial) => trial.machine],
  ["seconds", secondsOf],
]);

function fieldOf(trial, name, view) {
  if (trial.parameters.has(name)) return trial.parameters.get(name);
  if (name === view.valueName) return trial.value;
  return trial.metrics.get(name) ?? FIELDS.get(name)?.(trial);
}

function wordsOf(trial) {
  const { number, state, machine, reason, value, warnings, parameters } = trial;
  trial.words ??= [number, state, machine, reason, value, warnings, ...parameters.values()]
    .join("\n")
    .toLowerCase();
  return trial.words;
}

function parseTerm([whole, name, operator, operand], view) {
  const unquote = (text) => text.replace(/^"(.*)"$/, "$1");
  const text = unquote(operand).toLowerCase();
  if (!operator) return (trial) => wordsOf(trial).includes(text);
  const [field, number] = [unquote(name), text.trim() ? Number(text) : NaN];
  return (trial) => {
    const value = fieldOf(trial, field, view);
    if (value == null) return wordsOf(trial).includes(whole.toLowerCase());
    if (isNumber(value)) return COMPARISONS[operator](value, number);
    return ["=", "!="].includes(operator) && COMPARISONS[operator](value.toLowerCase(), text);
  };
}

function filtered(view) {
  const tests = [...choice.query.matchAll(TERM)].map((term) => parseTerm(term, view));
  for (const range of choice.ranges.values()) tests.push(range.has);
  if (choice.states.size) tests.push((trial) => choice.states.has(trial.state));
  return view.trials.filter((trial) => tests.every((test) => test(trial)));
}
