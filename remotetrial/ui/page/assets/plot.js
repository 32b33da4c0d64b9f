// What the charts share. All are SVG: a remote desktop often has no WebGL, which plotly's own
// parallel coordinates need.

const rootStyle = getComputedStyle(document.documentElement);
const theme = (name) => rootStyle.getPropertyValue(`--${name}`).trim();

// Plotly reads tags and links in any label.
const literal = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function hover(trial, view, ...more) {
  const lines = [`${view.scoreName} ${short(view.score(trial), 6) || "not reported"}`, ...more];
  const rest = lines.map((line) => literal(clip(line, 60))).join("<br>");
  return `<b>Trial ${trial.number}</b> ${trial.state}<br>${rest}`;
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
    groups.at(trial === view.best ? -1 : trial.state === "running" ? -2 : shade).trials.push(trial);
  }
  return groups.filter((group) => group.trials.length);
}

// At most `most` trials: the best tenth of that number, and the others at even intervals.
function sample(trials, view, most) {
  if (trials.length <= most) return trials;
  const standing = (trial) => view.standing.get(trial) ?? 1;
  const ranked = trials.toSorted((a, b) => standing(a) - standing(b));
  const [leaders, others] = [ranked.slice(0, most / 10), ranked.slice(most / 10)];
  const length = most - leaders.length;
  const pick = (_, at) => others[Math.round((at * (others.length - 1)) / (length - 1))];
  return [...leaders, ...Array.from({ length }, pick)];
}

function sampleNote(drawn, all) {
  if (drawn.length === all.length) return "";
  return ` Showing a sample of ${count(drawn.length)} from ${count(all.length)}.`;
}

function dots(trials, view, x, describe = () => []) {
  return byColour(trials, view).map(({ colour, best, trials: group }) => ({
    type: "scatter",
    mode: "markers",
    x: group.map(x),
    y: group.map(view.score),
    customdata: group.map((trial) => trial.number),
    hovertext: group.map((trial) => hover(trial, view, ...describe(trial))),
    hoverinfo: "text",
    cliponaxis: false,
    marker: {
      color: colour === theme("waiting") ? theme("cancelled") : colour,
      size: best ? 11 : trials.length > 300 ? 4 : 7,
      symbol: group.map((trial) => (trial.state === "succeeded" ? "circle" : "circle-open")),
    },
  }));
}

// One trace for each colour, with gaps between its trials: a trace for each trial is far slower.
function lines(trials, view, pointsOf) {
  return byColour(trials, view).map(({ colour, best, trials: group }) => {
    const trace = { x: [], y: [], customdata: [], hovertext: [] };
    for (const trial of group) {
      for (const [x, y, text] of [...pointsOf(trial), [null, null, ""]]) {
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
    nticks: 7,
    ticklabelstandoff: 4,
    ...settings,
  };
}

const scoreAxis = (settings) => axis({ type: choice.log ? "log" : "linear", ...settings });

// Times count from the run's first trial, in a unit that suits its length.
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
      margin: { l: 8, r: 12, t: 10, b: 24 },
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
    { displayModeBar: false, showTips: false, doubleClick: "autosize" },
  );
  if (fresh) {
    node.on(
      "plotly_click",
      ({ points: [{ customdata }] }) =>
        !node.brushed && isNumber(customdata) && actions.open(customdata),
    );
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
