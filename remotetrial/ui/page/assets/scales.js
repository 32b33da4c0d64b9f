// Places any parameter's values between 0 and 1: numbers, text, or absent from some trials.

const MOST_LABELS = 24;
const SCALES = [
  ["linear", "Linear"],
  ["log", "Log"],
  ["even", "Evenly spaced"],
];

function extent(numbers) {
  let [low, high] = [Infinity, -Infinity];
  for (const each of numbers) [low, high] = [Math.min(low, each), Math.max(high, each)];
  return [low, high];
}

function roundTicks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((each) => (high - low) / (each * power) <= 5.5);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, at) => Number(((first + at) * step).toPrecision(15)));
}

function numberScale(numbers, log) {
  const [low, high] = [numbers[0], numbers.at(-1)];
  const warp = log ? Math.log10 : (value) => value;
  const powers = log ? roundTicks(warp(low), warp(high)).filter(Number.isInteger) : [];
  const ticks =
    powers.length > 1 ? powers.map((each) => Number(`1e${each}`)) : roundTicks(low, high);
  return { ticks, place: (value) => (warp(value) - warp(low)) / (warp(high) - warp(low)) };
}

// For a parameter whose space does not say, such as one of an Optuna study.
function guessedScale(numbers) {
  if (numbers.length <= 6) return "even";
  const positive = numbers.filter((each) => each > 0);
  const [low, high] = [positive[0], positive.at(-1)];
  const skewed = high / low >= 30 && positive[positive.length >> 1] < low + (high - low) / 4;
  return skewed && numbers[0] >= 0 ? "log" : "linear";
}

// Returns its `kind`, `place(value)`, `ticks` as `{at, label}`, and `slot(value)`: a choice's width.
// Text has slots of its own beside a line of numbers, and so has 0 or less beside a log line.
function scaleOf(values, wanted) {
  const numbers = Array.from(Float64Array.from(values.filter(isNumber)).sort());
  const texts = values.filter((value) => value !== undefined && !isNumber(value)).sort(collate);
  const kind = wanted ?? guessedScale(numbers);
  const fitting = kind === "even" ? [] : numbers.filter((each) => kind !== "log" || each > 0);
  const onLine = fitting.length > 1 ? fitting : [];
  const apart = numbers.slice(0, numbers.length - onLine.length);
  const absent = values.includes(undefined) ? [undefined] : [];
  const choices = onLine.length ? [...absent, ...texts, ...apart] : [...absent, ...apart, ...texts];
  const room = onLine.length ? Math.min(0.5, 0.16 * choices.length) : 1;
  const slot = choices.length ? room / choices.length : 0;
  const places = new Map(
    choices.map((value, at) => [value, (at + (onLine.length ? 0.25 : 0.5)) * slot]),
  );
  const most = kind === "even" && numbers.length > MOST_LABELS ? 8 : MOST_LABELS * room;
  const stride = Math.ceil(choices.length / most);
  const line = onLine.length ? numberScale(onLine, kind === "log") : { ticks: [] };
  const place = (value) => places.get(value) ?? room + (1 - room) * line.place(value);
  const named = choices.filter((_, at) => at % stride === 0);
  const labels = [...distinctLabels(named, 16), ...line.ticks.map((each) => short(each, 9))];
  const ticks = [...named, ...line.ticks].map((value, at) => ({
    at: place(value),
    label: labels[at],
  }));
  const isNumeric = numbers.length > 2;
  return { kind, isNumeric, place, ticks, slot: (value) => (places.has(value) ? slot : 0) };
}

// A parameter's scale: the reader's choice, or else its space's.
function parameterScale({ name, values }, view) {
  const kind = choice.scales.get(name) ?? new Map(view.scope.scales).get(name);
  return remembered(view, `scale ${kind} ${name}`, () => scaleOf(values, kind));
}

// Dots of one choice are spread across its slot, each always by the same amount.
function spread(scale, name, stride = 0.618034) {
  return (mark) => {
    const value = mark.parameters.get(name);
    return scale.place(value) + 0.45 * scale.slot(value) * (((mark.number * stride) % 1) - 0.5);
  };
}
