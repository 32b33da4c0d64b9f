// One trial, opened beside the page.

function factList(title, pairs) {
  const rows = pairs
    .filter(([, value]) => value != null)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return rows.length ? [element("h3", {}, title), element("dl", {}, ...rows)] : [];
}

const MOST_RELATIVES = 50;

const resultOf = (trial) =>
  latestOf(trial) ?? (trial.state === "succeeded" ? short(trial.value, 6) : trial.state);

// The trials through which its output folder came, each with the parameters that changed there.
function lineageOf(trial) {
  const line = [trial];
  while (run.trials.has(line[0].parent)) line.unshift(run.trials.get(line[0].parent));
  const children = [...run.trials.values()].filter((each) => each.parent === trial.number);
  const row = (each) => {
    const before = run.trials.get(each.parent)?.parameters;
    const changes = [...each.parameters]
      .filter(([name, value]) => before && before.get(name) !== value)
      .map(([name, value]) => `${name}=${short(value)}`);
    return [trialLink(each.number), [resultOf(each), ...changes].join("  ")];
  };
  return [
    ...factList("Lineage", line.length > 1 ? line.slice(-MOST_RELATIVES).map(row) : []),
    ...factList("Continued by", children.slice(0, MOST_RELATIVES).map(row)),
  ];
}

function repeatsOf(point, view) {
  const row = (trial) => {
    const names = view.scope.repeat.filter((name) => trial.parameters.has(name));
    const which = names.map((name) => `${name}=${short(trial.parameters.get(name))}`);
    return [trialLink(trial.number), [resultOf(trial), ...which].join("  ")];
  };
  const std = point.std == null ? "" : ` ± ${short(point.std, 3)}`;
  const mean = ["Mean", short(point.value, 6) + std];
  return factList("Its point's repeats", [
    mean,
    ...point.members.slice(0, MOST_RELATIVES).map(row),
  ]);
}

function showFacts(trial, view) {
  const point = view.pointOf.get(trial);
  say(find("#detail-title"), `Trial ${trial.number}`);
  fill(find("#detail-state"), [badge(trial.state)]);
  say(find("#reason"), reasonOf(trial));
  find("#reason").dataset.state = trial.state;
  const doubts = [...(trial.warnings ?? []), ...(point?.shortfall ? [point.shortfall] : [])];
  fill(find("#warnings"), doubts.map(warning));
  const attempts = trial.attempts.map(({ started, outcome, places }) => [
    moment(started),
    `${outcome ?? "not ended"} on ${places.map((place) => placeName(...place)).join(" and ")}`,
  ]);
  fill(find("#facts"), [
    ...factList("Parameters", [...trial.parameters]),
    ...factList("Result", [["value", trial.value], ["latest", latestOf(trial)], ...trial.metrics]),
    ...(point ? repeatsOf(point, view) : []),
    ...lineageOf(trial),
  ]);
  fill(find("#whereabouts"), [
    ...factList("Where and when", [
      ["Machine", placeName(trial.machine, trial.gpus)],
      ["GPU model", trial.gpuModel],
      ["Peak GPU memory", trial.peakMib == null ? null : `${count(trial.peakMib)} MiB`],
      ["Started", moment(trial.started) || null],
      ["Time", duration(secondsOf(trial)) || null],
      ["Exit status", trial.exitCode],
    ]),
    ...factList("Attempts", attempts.length > 1 ? attempts : []),
  ]);
}

function showCurve(curves, view) {
  const [name, x, y] = curveOf(curves, view.metric) ?? curves?.[0] ?? [];
  find("#detail-curve").hidden = !(x?.length > 1);
  if (find("#detail-curve").hidden) return;
  say(find("#detail-curve h3"), `${name ?? "Value"} at each step`);
  say(find("#detail-curve .note"), logNote({ scored: [] }, y).trim());
  const trace = {
    type: "scatter",
    mode: "lines",
    x,
    y,
    hoverinfo: "x+y",
    line: { color: theme("accent") },
  };
  plot(find("#detail .plot"), [trace], {
    uirevision: choice.trial + 1,
    xaxis: axis({ showgrid: false }),
    yaxis: scoreAxis(),
  });
}

function showCommand(command) {
  const parts = command ? [element("h3", {}, "Command"), element("code", {}, command)] : [];
  fill(find("#command"), parts);
}

async function showDetail(number, view, read) {
  const trial = run.trials.get(number);
  const fresh = !find("#detail").open || choice.trial !== number;
  choice.trial = number;
  writeAddress();
  showFacts(trial, view);
  if (fresh) {
    showLogs({ logs: "Loading…" });
    showCommand(null);
    find("#detail").showModal();
    find("#detail").scrollTop = 0;
    showCurve(trial.curves, view);
  }
  const found = await read(trial);
  if (choice.trial !== number) return;
  showCurve(found.curves, view);
  showCommand(found.command);
  showLogs(found, number);
}

find("#detail").addEventListener("close", ({ target }) => {
  if (target.open) return; // another trial was opened before this event came
  choice.trial = null;
  writeAddress();
});
find("#close").addEventListener("click", () => find("#detail").close());
find("#detail").addEventListener("pointerdown", ({ target, clientX }) => {
  if (target === find("#detail") && clientX < target.getBoundingClientRect().left) target.close();
});
