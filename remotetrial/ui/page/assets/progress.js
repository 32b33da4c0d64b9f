// The metric of each trial as it ended, and the best so far.

function showProgress(view) {
  const ended = view.scored.filter((trial) => trial.ended != null && trial.started != null);
  const drawn = sample(ended, view, 1500);
  const noun = view.points ? "point" : "trial";
  const aimed = view.scope.goal && view.metric === null;
  say(
    find("#progress h2"),
    aimed ? `Best ${view.scoreName} over time` : `Each ${noun}'s ${view.scoreName} over time`,
  );
  const key = view.points
    ? "Bars are one standard deviation. Hollow dots lack a repeat."
    : "Hollow dots did not succeed.";
  const target = aimed ? view.scope.target : null;
  const aim = target == null ? "" : " The dashed line is the target.";
  const note = key + aim + sampleNote(drawn, ended) + logNote(view);
  const node = card("#progress", ended.length, note);
  if (!node) return;
  whenSeen(node, () => {
    const time = clock();
    const traces = dots(drawn, view, (trial) => time.at(trial.ended));
    const records = [];
    for (const trial of aimed ? ended.toSorted((a, b) => a.ended - b.ended) : []) {
      const better = !records.length || view.sign * (trial.value - records.at(-1).value) > 0;
      if (trial.state === "succeeded" && better) records.push(trial);
    }
    if (records.length) {
      records.push({ ...records.at(-1), ended: extent(ended.map((trial) => trial.ended))[1] });
      traces.push({
        name: "best",
        type: "scatter",
        mode: "lines",
        hoverinfo: "skip",
        x: records.map((trial) => time.at(trial.ended)),
        y: records.map((trial) => trial.value),
        line: { shape: "hv", color: theme("best"), width: 2 },
      });
    }
    if (target != null) {
      const x = extent(ended.map((trial) => time.at(trial.ended)));
      const line = { color: theme("muted"), width: 1, dash: "4px,4px" };
      const y = [target, target];
      traces.unshift({ type: "scatter", mode: "lines", hoverinfo: "skip", x, y, line });
    }
    plot(node, traces, { xaxis: axis({ ...time.axis, showgrid: false }), yaxis: scoreAxis() });
  });
}
