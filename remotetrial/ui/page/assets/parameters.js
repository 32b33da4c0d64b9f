// One small chart for each parameter that varies, against the metric.

const panels = new Map();

function showParameters(view) {
  const drawn = sample(view.scored, view, 600);
  const varied = drawn.length && view.trials.length > 1 ? view.parameters : [];
  say(find("#parameters h2"), `Each parameter against ${view.scoreName}`);
  const note =
    "Dots of one choice are spread sideways. Click one to open its trial. " +
    "Drag to zoom, and double-click to go back.";
  card("#parameters", varied.length, note + sampleNote(drawn, view.scored));
  for (const [name, panel] of panels) {
    if (varied.some((each) => each.name === name)) continue;
    discard(panel.lastChild);
    panel.remove();
    panels.delete(name);
  }
  for (const { name, values } of varied) {
    if (!panels.has(name)) {
      const parts = [element("h3", { title: name }, name), element("div", { class: "plot" })];
      panels.set(name, find(".multiples").appendChild(element("div", {}, ...parts)));
    }
    const node = panels.get(name).lastChild;
    whenSeen(node, () => drawParameter(node, name, scaleOf(values), drawn, view));
  }
}

function drawParameter(node, name, scale, trials, view) {
  // Dots of one choice are spread sideways, each always by the same amount.
  const x = (trial) => {
    const value = trial.parameters.get(name);
    return scale.place(value) + 0.45 * scale.slot(value) * (((trial.number * 0.618034) % 1) - 0.5);
  };
  const describe = (trial) => [`${name} ${short(trial.parameters.get(name) ?? "not set", 6)}`];
  plot(node, dots(trials, view, x, describe), {
    xaxis: axis({
      range: [-0.04, 1.04],
      fixedrange: true,
      showgrid: false,
      showline: true,
      tickvals: scale.ticks.map((tick) => tick.at),
      ticktext: scale.ticks.map((tick) => literal(tick.label)),
    }),
    yaxis: scoreAxis({ nticks: 5 }),
  });
}
