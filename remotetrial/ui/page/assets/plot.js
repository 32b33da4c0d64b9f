// What the charts share. All are SVG: a remote desktop often has no WebGL, which plotly's own
// parallel coordinates need.

const rootStyle = getComputedStyle(document.documentElement);
const theme = (name) => rootStyle.getPropertyValue(`--${name}`).trim();

// Plotly reads tags and links in any label.
const literal = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// For things that are told apart by colour alone.
const series = (at) => theme("series").split(" ")[at % 8];

function hover(mark, view, ...more) {
  const std = view.metric === null && mark.std != null ? ` ± ${short(mark.std, 3)}` : "";
  const score = `${view.scoreName} ${short(view.score(mark), 6) || "not reported"}${std}`;
  const rest = [score, ...more].map((line) => literal(clip(line, 60))).join("<br>");
  const title = mark.members
    ? `<b>Point of trial ${mark.number}</b> ${mark.counted} of ${mark.counted + mark.lacking} repeats`
    : `<b>Trial ${mark.number}</b> ${mark.state}`;
  return `${title}<br>${rest}`;
}

const SHADES = [0.75, 0.5, 0.25, 0.1, 0.03, 0];

// Trials in groups of one colour, in the order to draw them: the best comes last, on top.
function byColour(trials, view) {
  const ramp = theme("ramp").split(" ");
  const colours = [theme("waiting"), ...ramp, theme("ink"), theme("best")];
  const groups = colours.map((colour, at) => ({
    colour,
    best: at === colours.length - 1,
    trials: [],
  }));
  for (const trial of trials) {
    const shade = 1 + SHADES.findIndex((least) => view.standing.get(trial) >= least);
    const isBest = trial.number === view.best?.number;
    groups.at(isBest ? -1 : trial.state === "running" ? -2 : shade).trials.push(trial);
  }
  return groups.filter((group) => group.trials.length);
}

// At most `most` trials: the best tenth of that number, and the others at even intervals.
function sample(trials, view, most) {
  if (trials.length <= most) return trials;
  const ranked = trials
    .map((trial) => [view.standing.get(trial) ?? 1, trial])
    .sort((a, b) => a[0] - b[0])
    .map((pair) => pair[1]);
  const [leaders, others] = [ranked.slice(0, most / 10), ranked.slice(most / 10)];
  const length = most - leaders.length;
  const pick = (_, at) => others[Math.round((at * (others.length - 1)) / (length - 1))];
  return [...leaders, ...Array.from({ length }, pick)];
}

function sampleNote(drawn, all) {
  if (drawn.length === all.length) return "";
  return ` Showing a sample of ${count(drawn.length)} from ${count(all.length)}.`;
}

// Hollow dots have traces of their own, as plotly is slow with a symbol for each dot.
function dots(marks, view, x, describe = () => [], y = view.score) {
  const hasBars = view.points && y === view.score && view.metric === null && marks.length <= 300;
  return byColour(marks, view).flatMap(({ colour, best, trials: group }) =>
    [false, true].flatMap((isWhole) => {
      const some = group.filter((mark) => (mark.state === "succeeded") === isWhole);
      const color = colour === theme("waiting") ? theme("cancelled") : colour;
      const array = hasBars && some.map((mark) => mark.std ?? 0);
      const trace = {
        type: "scatter",
        mode: "markers",
        x: some.map(x),
        y: some.map(y),
        customdata: some.map((mark) => mark.number),
        hovertext: some.map((mark) => hover(mark, view, ...describe(mark))),
        hoverinfo: "text",
        cliponaxis: false,
        marker: {
          color,
          size: best ? 11 : marks.length > 300 ? 4 : 7,
          symbol: isWhole ? "circle" : "circle-open",
        },
        ...(hasBars && { error_y: { array, color, thickness: 1, width: 0 } }),
      };
      return some.length ? [trace] : [];
    }),
  );
}

function crosses(failed, x, y, describe) {
  const text = (trial) =>
    [trial.reason ?? "", ...describe(trial)].map((line) => literal(clip(line, 60))).join("<br>");
  return {
    name: "failed",
    type: "scatter",
    mode: "markers",
    x: failed.map(x),
    y: failed.map(y),
    customdata: failed.map((trial) => trial.number),
    hovertext: failed.map((trial) => `<b>Trial ${trial.number}</b> failed<br>${text(trial)}`),
    hoverinfo: "text",
    cliponaxis: false,
    marker: { symbol: "x-thin", size: 6, line: { width: 1.5, color: theme("failed") } },
  };
}

// One trace for each colour, with gaps between its trials: a trace for each trial is far slower.
function lines(trials, view, cornersOf) {
  return byColour(trials, view).map(({ colour, best, trials: group }) => {
    const trace = { x: [], y: [], customdata: [], hovertext: [] };
    for (const trial of group) {
      for (const [x, y, text] of [...cornersOf(trial), [null, null, ""]]) {
        trace.x.push(x);
        trace.y.push(y);
        trace.customdata.push(trial.number);
        trace.hovertext.push(text);
      }
    }
    const line = { color: colour, width: best ? 2.5 : trials.length > 150 ? 0.8 : 1.2 };
    if (group[0].state === "running") Object.assign(line, { dash: "3px,3px", width: 1.5 });
    return {
      ...trace,
      type: "scatter",
      mode: "lines",
      hoverinfo: "text",
      line,
      opacity: best ? 1 : 0.8,
    };
  });
}

function axis(settings = {}) {
  return {
    gridcolor: theme("grid"),
    linecolor: theme("line"),
    zeroline: false,
    automargin: true,
    exponentformat: "e",
    minexponent: 5,
    nticks: 7,
    ticklabelstandoff: 4,
    ...settings,
  };
}

const scoreAxis = (settings) => axis({ type: choice.log ? "log" : "linear", ...settings });

const axisTitle = (text) => ({ text: literal(clip(text, 48)), standoff: 6 });

// A log axis has no place for these.
function logNote(view, values = view.scored.map(view.score)) {
  const lost = choice.log ? values.filter((value) => value <= 0).length : 0;
  if (!lost) return "";
  const best = view.scored.find((mark) => mark.number === view.best?.number);
  const among = best && view.score(best) <= 0 ? ", the best among them" : "";
  return ` The log scale hides ${plural(lost, "value")} of 0 or less${among}.`;
}

// Times count from the run's start, in a unit that suits its length.
function clock() {
  const span = run.end - run.start;
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [unit, name] = units.find(([size]) => span >= 3 * size) ?? [1, "s"];
  return { unit, at: (time) => (time - run.start) / unit, axis: { ticksuffix: ` ${name}` } };
}

const DOUBLE_CLICK = 350; // milliseconds

function plot(node, traces, layout, listeners = {}) {
  const fresh = !node.data;
  const font = { family: getComputedStyle(node).fontFamily, size: 11, color: theme("muted") };
  Plotly.react(
    node,
    traces,
    {
      width: node.clientWidth,
      height: node.clientHeight,
      font,
      showlegend: false,
      // Room for the usual labels. Plotly widens it for others, but draws everything again for that.
      margin: { l: layout.yaxis.title ? 64 : 44, r: 14, t: 10, b: layout.xaxis.title ? 48 : 28 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      hovermode: "closest",
      hoverlabel: {
        bgcolor: theme("card"),
        bordercolor: theme("line"),
        align: "left",
        font: { ...font, size: 12, color: theme("ink") },
      },
      // A zoom outlives a live update, and ends when the axes mean something else.
      uirevision: JSON.stringify([choice.scope, choice.metric, choice.log, clock().unit]),
      ...layout,
    },
    {
      displayModeBar: false,
      showTips: false,
      doubleClick: "autosize",
      doubleClickDelay: DOUBLE_CLICK,
    },
  );
  if (fresh) {
    // A trial that opened at once would cover the chart, and take the second of a double click.
    let opening;
    node.on("plotly_click", ({ points: [{ customdata }] }) => {
      clearTimeout(opening);
      if (node.brushed || !isNumber(customdata)) return;
      opening = setTimeout(() => actions.open(customdata), DOUBLE_CLICK);
    });
    node.on("plotly_doubleclick", () => clearTimeout(opening));
    node.addEventListener("pointerdown", () => clearTimeout(opening));
    for (const name of Object.keys(listeners))
      node.on(name, (event) => node.listeners[name](event));
  }
  node.listeners = listeners;
}

// A chart is drawn only near the window, and one at a time so that typing stays smooth.
const undrawn = new Map();
const inSight = new Set();
let pressed = false;
let drawing = null;

const lookout = new IntersectionObserver(
  (entries) => {
    for (const entry of entries) inSight[entry.isIntersecting ? "add" : "delete"](entry.target);
    drawSoon();
  },
  { rootMargin: "200px" },
);

function whenSeen(node, draw) {
  undrawn.set(node, draw);
  node.setAttribute("aria-busy", "true");
  lookout.observe(node);
  drawSoon();
}

function drawNow(node) {
  const draw = undrawn.get(node);
  undrawn.delete(node);
  if (node.clientWidth) draw();
  node.removeAttribute("aria-busy");
}

function drawSoon() {
  drawing ??= setTimeout(() => {
    drawing = null;
    const node = [...undrawn.keys()].find((each) => inSight.has(each));
    if (!node || pressed) return; // redrawing under a drag would end it
    drawSoon();
    drawNow(node);
  });
}

function discard(node) {
  lookout.unobserve(node);
  undrawn.delete(node);
  inSight.delete(node);
  Plotly.purge(node);
}

for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(
    name,
    () => {
      pressed = name === "pointerdown";
      drawSoon();
    },
    true,
  );
}
addEventListener("beforeprint", () => [...undrawn.keys()].forEach(drawNow));

// Shows a chart's card if it has something to draw, and returns its plot.
function card(id, present, note) {
  find(id).hidden = !present;
  say(find(`${id} .note`), note);
  return present ? find(`${id} .plot`) : null;
}
