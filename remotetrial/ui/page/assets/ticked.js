// The trials that the reader ticked, side by side, with their learning curves.

function showTicked(view) {
  const trials = [...choice.ticked].map((number) => run.trials.get(number)).filter(Boolean);
  const note = trials.length > 1 ? "Rows that differ are bold." : "Tick another to compare them.";
  const node = card("#ticked", trials.length, note);
  if (!node) return fill(find("#ticked table"), []);
  const named = (field) =>
    distinct(trials.map((trial) => trial[field])).map(({ name }) => [
      name,
      (trial) => trial[field].get(name),
    ]);
  const facts = [
    ["State", (trial) => trial.state],
    [view.valueName, (trial) => latestOf(trial) ?? trial.value],
    ...named("parameters"),
    ...named("metrics").filter(([name]) => name !== view.valueName),
    ["Time", (trial) => duration(secondsOf(trial))],
    ["Machine", (trial) => placeName(trial.machine, trial.gpus)],
  ];
  const rows = facts.map(([name, of]) =>
    element(
      "tr",
      { class: new Set(trials.map(of)).size > 1 ? "differs" : null },
      element("th", { scope: "row" }, name),
      ...trials.map((trial) => element("td", {}, short(of(trial), 6))),
    ),
  );
  const head = trials.map(({ number }, at) =>
    element("span", { class: "state", style: `--tone: ${series(at)}` }, trialLink(number)),
  );
  fill(find("#ticked table"), [headRow(["", ...head]), element("tbody", {}, ...rows)]);
  drawTicked(node, trials, view);
}

// A large run carries only some curves, and `view` can fetch the others.
async function drawTicked(node, trials, view) {
  const curves = await Promise.all(
    trials.map(async (trial) => trial.curves ?? (await readTrial(trial)).curves),
  );
  const traces = trials.flatMap(({ number }, at) => {
    const [, x, y] = curveOf(curves[at], view.metric) ?? [];
    const hovertemplate = `Trial ${number}: %{y} at step %{x}<extra></extra>`;
    const line = { color: series(at), width: 2 };
    return x?.length > 1 ? [{ type: "scatter", mode: "lines", x, y, line, hovertemplate }] : [];
  });
  node.hidden = !traces.length;
  if (node.hidden) return;
  const yaxis = scoreAxis({ title: axisTitle(view.metric ?? view.valueName) });
  whenSeen(node, () => plot(node, traces, { xaxis: axis({ showgrid: false }), yaxis }));
}

find("#untick").addEventListener("click", () => {
  choice.ticked.clear();
  actions.redraw({ charts: false });
});
