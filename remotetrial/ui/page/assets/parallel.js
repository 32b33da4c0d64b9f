// Parallel coordinates: an axis for each parameter that varies, and last the metric.

function showParallel(view) {
  const scores = remembered(view, "scores", () => [
    ...new Set(view.marks.map(view.score).filter(isNumber)),
  ]);
  const hasScores = scores.length > 0;
  const trials = hasScores ? view.scored : view.shown;
  const drawn = sample(trials, view, 500);
  const dimensions = view.dimensions.map((parameter) => ({
    ...parameter,
    key: `parameter ${parameter.name}`,
    of: (trial) => trial.parameters.get(parameter.name),
    scale: () => parameterScale(parameter, view),
  }));
  if (hasScores) {
    const kind = choice.log && scores.every((score) => score > 0) ? "log" : "linear";
    dimensions.push({
      key: view.metric === null ? "value" : `metric ${view.metric}`,
      name: view.scoreName,
      values: scores,
      of: (trial) => (isNumber(view.score(trial)) ? view.score(trial) : undefined),
      scale: () => remembered(view, `score ${kind}`, () => scaleOf(scores, kind)),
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
  const hasLongText = dimensions.some(({ values }) => values.some((value) => value?.length > 9));
  node.style.minWidth = `${(hasLongText ? 200 : 110) * dimensions.length}px`;
  whenSeen(node, () => drawParallel(node, dimensions, drawn, view));
}

function drawParallel(node, dimensions, trials, view) {
  const axes = dimensions.map((each) => ({ ...each, ...each.scale() }));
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
      ticktext: distinctLabels(
        axes.map(({ name }) => name),
        letters,
      ).map(literal),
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

const END_OF_AXIS = 0.02;

// A drag to an axis's end leaves that side open, so that later trials beyond it still show.
function keepRange(axes, x, y) {
  const nearest = Math.max(0, Math.min(axes.length - 1, Math.round(x)));
  const { key, name, values, place, slot } = axes[nearest];
  const [low, high] = extent(y);
  const inside = values.filter((value) => place(value) >= low && place(value) <= high);
  const [first, last] = extent(
    values.filter((value) => isNumber(value) && !slot(value)).map(place),
  );
  const [isOpenBelow, isOpenAbove] = [low <= first + END_OF_AXIS, high >= last - END_OF_AXIS];
  const isLine = first <= last;
  const edge = values.filter(
    (value) =>
      isLine &&
      isNumber(value) &&
      ((isOpenAbove && place(value) === last) ||
        (isOpenBelow && high >= first && place(value) === first)),
  );
  if (inside.length + edge.length) {
    const [least, most] = extent([...inside, ...edge].filter(isNumber));
    const others = inside.filter((value) => !isNumber(value)).map((value) => value ?? null);
    const names = others.map((value) => value ?? "not set");
    const hasApart = values.some((value) => isNumber(value) && slot(value) && value < least);
    const numbers = [
      isLine && isOpenBelow && !hasApart ? null : least,
      isLine && isOpenAbove ? null : most,
    ];
    if (least <= most) names.push(rangeText(...numbers));
    const label = `${name}: ${names.join(", ")}`;
    choice.ranges.set(key, { label, numbers: least <= most ? numbers : null, others });
  }
  actions.redraw();
}

function rangeText(least, most) {
  if (least === null) return most === null ? "any number" : `up to ${short(most, 3)}`;
  if (most === null) return `${short(least, 3)} and up`;
  return least < most ? `${short(least, 3)} to ${short(most, 3)}` : short(least);
}
