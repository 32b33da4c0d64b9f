// The metric of each trial as it ended, and the best so far.

function showProgress(view) {
  const ended = view.scored.filter((trial) => trial.ended != null && trial.started != null);
  const drawn = sample(ended, view, 1500);
  const aimed = view.scope.goal && view.metric === null;
  say(
    find("#progress h2"),
    aimed ? `Best ${view.scoreName} over time` : `Each trial's ${view.scoreName} over time`,
  );
  const note = `Hollow dots did not succeed.${sampleNote(drawn, ended)}`;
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
    plot(node, traces, { xaxis: axis({ ...time.axis, showgrid: false }), yaxis: scoreAxis() });
  });
}
