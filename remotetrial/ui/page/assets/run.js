// The run as it is known now, and the part of it that the reader chose to see.

const STATES = ["succeeded", "pruned", "failed", "cancelled", "running", "waiting"];

const run = { revision: 0, trials: new Map() };

// `scope` is a search's job, "single" or "all"; null follows the search that `results` ranks.
// `metric` is a metric's name; null is the trial's value. `run` is an id, where there are several.
const choice = {
  run: null,
  scope: null,
  metric: null,
  log: false,
  query: "",
  states: new Set(),
  ranges: new Map(),
  scales: new Map(),
  axes: new Map(), // the names that are plotted against each other, by their menu's id
  ticked: new Set(),
  trial: null, // the open one
};

// What a click anywhere may ask of the page.
const actions = { open: null, redraw: null, ask: null };

// Returns whether anything that is shown may have changed.
function absorb({ revision, run: facts, trials }) {
  const changed = trials.length > 0 || facts.state === "running" || facts.state !== run.state;
  Object.assign(run, facts, { revision });
  run.waits = new Map(run.waiting.map(({ trial, reason }) => [trial, reason]));
  run.latest = new Map(run.running.map((line) => [line.trial, line]));
  for (const trial of trials) {
    trial.parameters = new Map(trial.parameters);
    trial.metrics = new Map(trial.metrics);
    run.trials.set(trial.number, trial);
  }
  run.start = run.usage.live[0]?.[0] ?? null;
  run.end = run.usage.live.at(-1)?.[1] ?? run.now;
  return changed;
}

function secondsOf(trial) {
  const end = trial.state === "running" && run.state === "running" ? run.now : trial.ended;
  return trial.started == null || end == null ? null : Math.max(0, end - trial.started);
}

const NO_SEARCH = {
  objectives: [],
  repeat: [],
  order: [],
  front: [],
  remarks: [],
  scales: [],
  importance: [],
};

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
    found.push({ ...NO_SEARCH, key: "single", label: "Single trials", has: single });
  }
  if (found.length > 1) {
    found.push({ ...NO_SEARCH, key: "all", label: "All trials", has: () => true });
  }
  return found;
}

// Each name's distinct values. A trial that lacks the name adds `undefined`.
function distinct(maps) {
  const names = new Map();
  for (const map of maps) {
    map.forEach((value, name) => {
      if (!names.has(name)) names.set(name, { values: new Set(), holders: 0 });
      const found = names.get(name);
      found.values.add(value);
      found.holders += 1;
    });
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
    trial.metrics.forEach((value, name) => {
      if (isNumber(value) && value !== trial.value) names.add(name);
    });
    for (const [name] of trial.curves ?? []) {
      if (name === null || !trial.curves.some(([other]) => other === null)) names.add(name);
    }
  }
  if (names.has(null) && scope.metric) names.delete(scope.metric);
  return [...names].sort((a, b) => (a === null ? -1 : b === null ? 1 : collate(a, b)));
}

// Under `repeat`, the points that Python ranked, in a trial's shape so that charts can draw either.
// A point has the number of its median trial.
function pointsOf(scope) {
  return scope.points?.map((point) => {
    const members = point.trials.map((number) => run.trials.get(number));
    return {
      ...point,
      members,
      state: point.lacking ? "incomplete" : "succeeded",
      parameters: new Map(point.parameters),
      metrics: new Map(point.metrics),
      started: Math.min(...members.map((trial) => trial.started ?? Infinity)),
      ended: Math.max(...members.map((trial) => trial.ended ?? 0)),
    };
  });
}

// From 0 for the best toward 1, for colours. A point's trials share its standing.
function standingOf(marks, merit, sign) {
  const ranked = marks
    .filter((mark) => mark.state === "succeeded" && isNumber(merit(mark)))
    .sort((a, b) => sign * (merit(b) - merit(a)));
  const standing = new Map();
  ranked.forEach((mark, at) => {
    const tied = at && merit(mark) === merit(ranked[at - 1]);
    standing.set(mark, tied ? standing.get(ranked[at - 1]) : at / ranked.length);
    for (const trial of mark.members ?? []) standing.set(trial, standing.get(mark));
  });
  return standing;
}

// Everything that the summary, the charts and the table share, before any filter.
// `marks` are what a chart draws as dots: points under `repeat`, and otherwise trials.
function survey() {
  const options = scopes();
  const scope =
    options.find((each) => each.key === choice.scope) ??
    options.find((each) => each.job === run.contest) ??
    options[0];
  const trials = [...run.trials.values()].filter(scope.has);
  const points = pointsOf(scope);
  const metrics = metricsOf(trials, scope);
  const metric = metrics.includes(choice.metric) ? choice.metric : (metrics[0] ?? null);
  const valueName = scope.metric ?? "value";
  const score = (mark) => (metric === null ? mark.value : mark.metrics.get(metric));
  const sign = scope.goal === "minimize" ? -1 : 1;
  // Colour follows the goal whichever metric is plotted, so a good trial is easy to follow.
  const merit = (mark) => (scope.goal ? mark.value : score(mark));
  const every = distinct(trials.map((trial) => trial.parameters));
  const parameters = every.filter(({ values }) => values.length > 1 || trials.length === 1);
  return {
    options,
    scope,
    trials,
    points,
    marks: points ?? trials,
    pointOf: new Map(points?.flatMap((point) => point.members.map((trial) => [trial, point]))),
    metrics,
    metric,
    valueName,
    score,
    sign,
    best: run.trials.get(scope.best) ?? null,
    front: new Set(scope.front),
    standing: standingOf(points ?? trials, merit, sign),
    scoreName: (points ? "mean " : "") + (metric ?? valueName),
    parameterNames: every.map(({ name }) => name),
    parameters,
    dimensions: parameters.filter(({ name }) => !scope.repeat.includes(name)),
    memo: new Map(),
  };
}

// What does not depend on the filter is worked out once for each survey.
function remembered(view, key, make) {
  if (!view.memo.has(key)) view.memo.set(key, make());
  return view.memo.get(key);
}

const isOnFront = (trial, view) => view.front.has((view.pointOf.get(trial) ?? trial).number);

const reasonOf = (trial) =>
  (trial.state === "waiting" && run.waits.get(trial.number)) || trial.reason;

// Such as "0.83 at step 4", for a running trial that has reported.
function latestOf(trial) {
  const { value, step } = (trial.state === "running" && run.latest.get(trial.number)) || {};
  return value == null ? null : `${short(value, 6)} at step ${step}`;
}
