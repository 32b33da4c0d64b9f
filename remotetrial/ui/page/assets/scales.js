// Places any parameter's values between 0 and 1: numbers, text, or absent from some trials.

const MOST_TICKS = 10;

function extent(numbers) {
  return numbers.reduce(
    ([a, b], each) => [Math.min(a, each), Math.max(b, each)],
    [Infinity, -Infinity],
  );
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
  const skewed = high / low >= 30 && numbers[numbers.length >> 1] < low + (high - low) / 4;
  const warp = low > 0 && (log ?? skewed) ? Math.log10 : (value) => value;
  const powers =
    warp === Math.log10 ? roundTicks(warp(low), warp(high)).filter(Number.isInteger) : [];
  const ticks =
    powers.length > 1 ? powers.map((each) => Number(`1e${each}`)) : roundTicks(low, high);
  return { ticks, place: (value) => (warp(value) - warp(low)) / (warp(high) - warp(low)) };
}

// Returns `place(value)`, `ticks` as `{at, label}`, and `slot`: the width that one choice has.
function scaleOf(values, log) {
  const sorted = values.filter((value) => value !== undefined).sort(compareCells);
  const numbers = sorted.filter(isNumber);
  const continuous = numbers.length > 6 || (log !== undefined && numbers.length > 1);
  const choices = continuous ? sorted.slice(numbers.length) : sorted;
  if (sorted.length < values.length) choices.unshift(undefined);
  const room = !continuous ? 1 : Math.min(0.5, 0.16 * choices.length);
  const slot = choices.length ? room / choices.length : 0;
  const places = new Map(
    choices.map((value, at) => [value, (at + (continuous ? 0.25 : 0.5)) * slot]),
  );
  const stride = Math.ceil(choices.length / (MOST_TICKS * room));
  const line = continuous ? numberScale(numbers, log) : { ticks: [] };
  const place = (value) => places.get(value) ?? room + (1 - room) * line.place(value);
  const ticks = [...choices.filter((_, at) => at % stride === 0), ...line.ticks].map((value) => ({
    at: place(value),
    label:
      value === undefined
        ? "not set"
        : clip(short(value, isNumber(value) && continuous ? 9 : 4), 16),
  }));
  return { place, ticks, slot: (value) => (places.has(value) ? slot : 0) };
}
