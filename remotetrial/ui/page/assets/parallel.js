// Parallel coordinates: an axis for each parameter that varies, and last the metric.

function showParallel(view) {
  const hasScores = view.trials.some((trial) => isNumber(view.score(trial)));
  const trials = hasScores ? view.scored : view.shown;
  const drawn = sample(trials, view, 500);
  const dimensions = view.parameters.map(({ name, values }) => ({
    key: `parameter ${name}`,
    name,
    values,
    of: (trial) => trial.parameters.get(name),
  }));
  if (hasScores) {
    const values = [...new Set(view.trials.map(view.score).filter(isNumber))];
    const of = (trial) => (isNumber(view.score(trial)) ? view.score(trial) : undefined);
    dimensions.push({
      key: `metric ${view.metric}`,
      name: view.scoreName,
      values,
      of,
      log: choice.log,
    });
  }
  const shade = view.scope.goal ? "better" : `higher ${view.scoreName}`;
  const note =
    (hasScores ? `Stronger colour is ${shade}. ` : "") +
    `Drag along an axis to filter the page.${sampleNote(drawn, trials)}`;
  const node = card(
    "#parallel",
    dimensions.length > 1 && view.trials.length > 1 && drawn.length,
    note,
  );
  if (!node) return;
  node.style.minWidth = `${110 * dimensions.length}px`;
  whenSeen(node, () => drawParallel(node, dimensions, drawn, view));
}

function drawParallel(node, dimensions, trials, view) {
  const axes = dimensions.map((each) => ({ ...each, ...scaleOf(each.values, each.log) }));
  const traces = lines(trials, view, (trial) =>
    axes.map(({ name, of, place }, x) => {
      const text = `${name} ${short(of(trial) ?? "not set", 6)}`;
      return [
        x,
        place(of(trial)),
        name === view.scoreName ? hover(trial, view) : hover(trial, view, text),
      ];
    }),
  );
  const ticks = axes.flatMap((each, x) => each.ticks.map((tick) => ({ ...tick, x })));
  traces.push({
    type: "scatter",
    mode: "markers+text",
    hoverinfo: "skip",
    cliponaxis: false,
    x: ticks.map((tick) => tick.x),
    y: ticks.map((tick) => tick.at),
    text: ticks.map((tick) => literal(tick.label)),
    textposition: ticks.map((tick) =>
      tick.x === axes.length - 1 ? "middle right" : "middle left",
    ),
    textfont: { color: theme("ink") },
    marker: { symbol: "line-ew", size: 6, line: { width: 1, color: theme("muted") } },
  });
  const letters = Math.floor(node.clientWidth / axes.length / 7.5);
  plot(node, traces, {
    margin: { l: 0, r: 0, t: 28, b: 6 },
    dragmode: false,
    uirevision: undefined,
    xaxis: axis({
      range: [-0.55, axes.length - 0.55],
      side: "top",
      fixedrange: true,
      showgrid: false,
      showline: false,
      tickangle: 0,
      tickvals: axes.map((_, x) => x),
      ticktext: axes.map(({ name }) => literal(clip(name, letters))),
      tickfont: { size: 12, color: theme("ink"), weight: 600 },
    }),
    yaxis: { range: [-0.03, 1.03], visible: false, fixedrange: true },
    shapes: axes.map((_, x) => ({
      type: "line",
      x0: x,
      x1: x,
      y0: -0.02,
      y1: 1.02,
      line: { width: 1, color: theme("muted") },
    })),
  });
  brush(node, (x, y) => keepRange(axes, x, y));
}

function keepRange(axes, x, y) {
  const nearest = Math.max(0, Math.min(axes.length - 1, Math.round(x)));
  const { key, name, values, of, place } = axes[nearest];
  const [low, high] = extent(y);
  const inside = values.filter((value) => place(value) >= low && place(value) <= high);
  if (inside.length) {
    const [least, most] = extent(inside.filter(isNumber));
    const others = new Set(inside.filter((value) => !isNumber(value)));
    const names = [...others].map((value) => value ?? "not set");
    if (least <= most)
      names.push(least < most ? `${short(least, 3)} to ${short(most, 3)}` : short(least));
    const fits = (value) => (isNumber(value) ? value >= least && value <= most : others.has(value));
    choice.ranges.set(key, {
      label: `${name}: ${names.join(", ")}`,
      has: (trial) => fits(of(trial)),
    });
  }
  actions.redraw();
}
