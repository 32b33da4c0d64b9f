// The run as it is known now, and the part of it that the reader chose to see.

const STATES = ["succeeded", "pruned", "failed", "cancelled", "running", "waiting"];

const run = { revision: 0, trials: new Map() };

// `scope` is a search's job, "single" or "all"; null follows the latest search.
// `metric` is a metric's name; null is the trial's value.
const choice = {
  scope: null,
  metric: null,
  log: false,
  query: "",
  states: new Set(),
  ranges: new Map(),
};

// What a click anywhere may ask of the page.
const actions = { open: null, redraw: null };

// Returns whether anything that is shown may have changed.
function absorb({ revision, run: facts, trials }) {
  const changed = trials.length > 0 || facts.state === "running" || facts.state !== run.state;
  Object.assign(run, facts, { revision });
  run.waits = new Map(run.waiting.map(({ trial, reason }) => [trial, reason]));
  for (const trial of trials) {
    trial.parameters = new Map(trial.parameters);
    trial.metrics = new Map(trial.metrics);
    run.trials.set(trial.number, trial);
  }
  let [start, end] = [Infinity, -Infinity];
  for (const trial of run.trials.values()) {
    for (const { started, ended } of [trial, ...trial.attempts]) {
      if (started == null) continue;
      start = Math.min(start, started);
      end = Math.max(end, ended ?? started);
    }
  }
  run.start = start === Infinity ? null : start;
  run.end = run.state === "running" ? Math.max(end, run.now) : end;
  return changed;
}

function secondsOf(trial) {
  const end = trial.state === "running" && run.state === "running" ? run.end : trial.ended;
  return trial.started == null || end == null ? null : Math.max(0, end - trial.started);
}

function scopes() {
  const found = run.searches.map((search, at) => ({
    ...search,
    key: String(search.job),
    label: search.name || `Search ${at + 1}`,
    has: (trial) => trial.job === search.job,
  }));
  const jobs = new Set(run.searches.map((search) => search.job));
  const single = (trial) => !jobs.has(trial.job);
  if (!found.length || [...run.trials.values()].some(single)) {
    found.push({ key: "single", label: "Single trials", has: single });
  }
  if (found.length > 1) found.push({ key: "all", label: "All trials", has: () => true });
  return found;
}

// Each name's distinct values. A trial that lacks the name adds `undefined`.
function distinct(maps) {
  const names = new Map();
  for (const map of maps) {
    for (const [name, value] of map) {
      if (!names.has(name)) names.set(name, { values: new Set(), holders: 0 });
      names.get(name).values.add(value);
      names.get(name).holders += 1;
    }
  }
  return [...names].map(([name, { values, holders }]) => ({
    name,
    values: holders < maps.length ? [...values, undefined] : [...values],
  }));
}

function metricsOf(trials, scope) {
  const names = new Set();
  for (const trial of trials) {
    if (isNumber(trial.value)) names.add(null);
    for (const [name, value] of trial.metrics) {
      if (isNumber(value) && value !== trial.value) names.add(name);
    }
    for (const [name] of trial.curves ?? []) {
      if (name === null || !trial.curves.some(([other]) => other === null)) names.add(name);
    }
  }
  if (names.has(null) && scope.metric) names.delete(scope.metric);
  return [...names].sort((a, b) => (a === null ? -1 : b === null ? 1 : collate(a, b)));
}

// Everything that the summary, the charts and the table share, before any filter.
function survey() {
  const options = scopes();
  const scope =
    options.find((each) => each.key === choice.scope) ??
    options[Math.max(0, run.searches.length - 1)];
  const trials = [...run.trials.values()].filter(scope.has);
  const metrics = metricsOf(trials, scope);
  const metric = metrics.includes(choice.metric) ? choice.metric : (metrics[0] ?? null);
  const valueName = scope.metric ?? "value";
  const score = (trial) => (metric === null ? trial.value : trial.metrics.get(metric));
  const sign = scope.goal === "minimize" ? -1 : 1;
  const best = run.trials.get(scope.best) ?? null;
  // Colour follows the goal whichever metric is plotted, so a good trial is easy to follow.
  const merit = (trial) => (scope.goal ? trial.value : score(trial));
  const ranked = trials
    .filter((trial) => trial.state === "succeeded" && isNumber(merit(trial)))
    .sort((a, b) => sign * (merit(b) - merit(a)));
  const standing = new Map();
  ranked.forEach((trial, at) => {
    const tied = at && merit(trial) === merit(ranked[at - 1]);
    standing.set(trial, tied ? standing.get(ranked[at - 1]) : at / ranked.length);
  });
  const parameters = distinct(trials.map((trial) => trial.parameters));
  return {
    options,
    scope,
    trials,
    metrics,
    metric,
    valueName,
    score,
    sign,
    best,
    standing,
    scoreName: metric ?? valueName,
    parameters: parameters.filter(({ values }) => values.length > 1 || trials.length === 1),
  };
}

const reasonOf = (trial) =>
  (trial.state === "waiting" && run.waits.get(trial.number)) || trial.reason;
