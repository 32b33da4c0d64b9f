// One trial, opened beside the page.

let opened = null;

function factList(title, pairs) {
  const rows = pairs
    .filter(([, value]) => value != null)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, String(value))]);
  return rows.length ? [element("h3", {}, title), element("dl", {}, ...rows)] : [];
}

const warningsOf = (trial) =>
  (trial.warnings ?? []).map((text) => element("p", { class: "alert warning" }, `Warning: ${text}`));

function showFacts(trial) {
  say(find("#detail-title"), `Trial ${trial.number}`);
  fill(find("#detail-state"), [badge(trial.state)]);
  say(find("#reason"), reasonOf(trial));
  find("#reason").dataset.state = trial.state;
  fill(find("#warnings"), warningsOf(trial));
  const attempts = trial.attempts.map(({ started, outcome, places }) => [
    moment(started),
    `${outcome ?? "not ended"} on ${places.map((place) => placeName(...place)).join(" and ")}`,
  ]);
  fill(find("#facts"), [
    ...factList("Parameters", [...trial.parameters]),
    ...factList("Result", [["value", trial.value], ...trial.metrics]),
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
  const trace = {
    type: "scatter",
    mode: "lines",
    x,
    y,
    hoverinfo: "x+y",
    line: { color: theme("accent") },
  };
  plot(find("#detail .plot"), [trace], {
    uirevision: opened + 1,
    xaxis: axis({ showgrid: false }),
    yaxis: scoreAxis(),
  });
}

// `logs` is pairs of a stream's name and its text, or a sentence that says why there are none.
function showLogs(logs) {
  const streams = Array.isArray(logs) ? logs : [];
  const blocks = streams.flatMap(([name, text]) => [
    element("h3", {}, `End of ${name}`),
    element("pre", { tabindex: 0, "data-key": name }, text),
  ]);
  const excuse = Array.isArray(logs) ? "This trial has written nothing." : logs;
  const all = () => [...find("#logs").querySelectorAll("pre")];
  // A log follows its end, unless the reader has scrolled up in it.
  const held = new Map(
    all()
      .filter((pre) => pre.scrollTop + pre.clientHeight < pre.scrollHeight - 4)
      .map((pre) => [pre.dataset.key, pre.scrollTop]),
  );
  const content = blocks.length
    ? blocks
    : [element("h3", {}, "Log"), element("p", { class: "quiet" }, excuse)];
  if (!fill(find("#logs"), content)) return;
  for (const pre of all()) pre.scrollTop = held.get(pre.dataset.key) ?? pre.scrollHeight;
}

async function showDetail(number, view, read) {
  const trial = run.trials.get(number);
  const fresh = !find("#detail").open || opened !== number;
  opened = number;
  showFacts(trial);
  if (fresh) {
    showLogs("Loading…");
    find("#detail").showModal();
    find("#detail").scrollTop = 0;
    showCurve(trial.curves, view);
  }
  const { curves, logs } = await read(trial);
  if (opened !== number || !find("#detail").open) return;
  showCurve(curves, view);
  showLogs(logs);
}

find("#close").addEventListener("click", () => find("#detail").close());
find("#detail").addEventListener("pointerdown", ({ target, clientX }) => {
  if (target === find("#detail") && clientX < target.getBoundingClientRect().left) target.close();
});
