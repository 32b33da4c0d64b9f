// One small chart for each parameter that varies, against the metric.

const panels = new Map();

function showParameters(view) {
  const [drawn, failed] = [sample(view.scored, view, 600), sample(view.failed, view, 300)];
  const varied = drawn.length + failed.length && view.trials.length > 1 ? view.dimensions : [];
  say(find("#parameters h2"), `Each parameter against ${view.scoreName}`);
  const note =
    "Dots of one choice are spread sideways. Click one to open its trial. " +
    "Drag to zoom, and double-click to go back." +
    (failed.length ? " Crosses below are trials that failed." : "");
  card("#parameters", varied.length, note + sampleNote(drawn, view.scored) + logNote(view));
  for (const [name, panel] of panels) {
    if (varied.some((each) => each.name === name)) continue;
    discard(panel.lastChild);
    panel.remove();
    panels.delete(name);
  }
  for (const parameter of varied) {
    const { name } = parameter;
    if (!panels.has(name)) panels.set(name, find(".multiples").appendChild(newPanel(name)));
    const [select, node] = [panels.get(name).querySelector("select"), panels.get(name).lastChild];
    whenSeen(node, () => {
      const scale = parameterScale(parameter, view);
      Object.assign(select, { hidden: !scale.isNumeric, value: scale.kind });
      drawParameter(node, name, scale, drawn, failed, view);
    });
  }
}

function newPanel(name) {
  const options = SCALES.map(([value, label]) => element("option", { value }, label));
  const select = element("select", { "aria-label": `Scale of ${name}`, hidden: "" }, ...options);
  select.addEventListener("change", () => {
    choice.scales.set(name, select.value);
    actions.redraw();
  });
  const head = element("div", { class: "headline" }, element("h3", { title: name }, name), select);
  return element("div", {}, head, element("div", { class: "plot" }));
}

const describing =
  (...names) =>
  (mark) =>
    names.map((name) => `${name} ${short(mark.parameters.get(name) ?? "not set", 6)}`);

function choiceAxis(scale, settings) {
  return axis({
    range: [-0.04, 1.04],
    fixedrange: true,
    showgrid: false,
    showline: true,
    tickvals: scale.ticks.map((tick) => tick.at),
    ticktext: scale.ticks.map((tick) => literal(tick.label)),
    ...settings,
  });
}

// Labels that would touch each other are slanted, and need that many more pixels below the chart.
function slant(scale, width) {
  const longest = 6.2 * Math.max(0, ...scale.ticks.map((tick) => tick.label.length));
  if (longest * scale.ticks.length <= width - 50) return { tickangle: 0, extra: 0 };
  const isSteep = scale.ticks.length * 20 > width - 50;
  return { tickangle: isSteep ? -90 : -40, extra: longest * (isSteep ? 1 : 0.65) };
}

function drawParameter(node, name, scale, marks, failed, view) {
  const [x, { tickangle, extra }] = [spread(scale, name), slant(scale, node.clientWidth)];
  node.style.height = `${190 + extra}px`;
  const traces = dots(marks, view, x, describing(name));
  const strip = { domain: [0, 0.1], range: [-1, 1], fixedrange: true, showgrid: false };
  if (failed.length) {
    traces.push({ ...crosses(failed, x, () => 0, describing(name)), yaxis: "y2" });
  }
  plot(node, traces, {
    xaxis: choiceAxis(scale, { tickangle, anchor: failed.length ? "y2" : "y" }),
    yaxis: scoreAxis({
      nticks: 5,
      domain: [failed.length ? 0.16 : 0, 1],
      visible: marks.length > 0,
    }),
    ...(failed.length && { yaxis2: axis({ ...strip, tickvals: [0], ticktext: ["failed"] }) }),
  });
}
