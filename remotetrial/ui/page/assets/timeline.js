// The timeline: a bar for each attempt or, where those are too many to tell apart, shading.

const MOST_BARS = 1500;
let timeWindow = null; // Unix seconds, while zoomed in

function showTimeline(view) {
  const node = card("#timeline", run.usage.tracks.length, find("#timeline .note").textContent);
  if (node) whenSeen(node, () => drawTimeline(node, view));
}

function timelineNote(tracks, dense) {
  const ours = dense ? "Shading is time in use" : "Each bar is one attempt";
  const theirs = tracks.some((track) => track.others.length) ? ", hatching is other users" : "";
  const pauses = run.usage.live.length > 1 ? " The run was not live where rows are broken." : "";
  const zoom = dense
    ? "Drag to zoom in to single trials"
    : "Drag to zoom, and double-click to go back";
  return `${ours}${theirs}, and gaps are idle time.${pauses} ${zoom}.`;
}

function drawTimeline(node, view) {
  const tracks = remembered(view, "tracks", findTracks);
  const [from, to] = timeWindow ?? [run.start, Math.max(run.end, run.start + 0.001)];
  const visible = tracks.map(({ spans }) =>
    spans.filter(({ start, end }) => end >= from && start <= to),
  );
  const dense = visible.flat().length > MOST_BARS;
  say(find("#timeline .note"), timelineNote(tracks, dense));
  const shared = tracks.some((track) => track.rows > 2);
  node.style.height = `${44 + tracks.length * (tracks.length > 24 ? 16 : shared ? 44 : 26)}px`;
  const time = clock();
  const narrow = node.clientWidth < 560;
  const shortened = (field, length) => {
    const names = [...new Set(tracks.map((track) => String(track[field])))];
    const labels = distinctLabels(names, length);
    return (track) => labels[names.indexOf(String(track[field]))];
  };
  const [machineOf, gpuOf] = [shortened("machine", narrow ? 10 : 28), shortened("gpu", 12)];
  const label = (track) =>
    machineOf(track) + (track.gpu === null ? "" : ` · ${narrow ? "" : "GPU "}${gpuOf(track)}`);
  const idle = ({ held, usable }) => (usable ? `${percent(1 - held / usable)} idle` : "never free");
  const pauses = run.usage.live.slice(1).map(([start], at) => ({
    type: "rect",
    yref: "paper",
    x0: time.at(run.usage.live[at][1]),
    x1: time.at(start),
    y0: 0,
    y1: 1,
    line: { width: 0 },
    fillcolor: theme("card"),
  }));
  const side = (labels) =>
    axis({
      range: [tracks.length - 0.5, -0.5],
      fixedrange: true,
      showgrid: false,
      ticklabelstandoff: 8,
      tickvals: tracks.map((_, at) => at),
      ticktext: labels.map(literal),
    });
  const traces = dense
    ? [shading(tracks, from, to, time, node)]
    : bars(tracks, visible, time, view);
  plot(
    node,
    [...traces, othersBars(tracks, time), { type: "scatter", x: [], y: [], yaxis: "y2" }],
    {
      barmode: "overlay",
      uirevision: undefined,
      xaxis: axis({ ...time.axis, range: [time.at(from), time.at(to)], showgrid: false }),
      yaxis: side(tracks.map(label)),
      yaxis2: {
        ...side(tracks.map(idle)),
        overlaying: "y",
        side: "right",
      },
      shapes: tracks
        .map((_, at) => ({
          type: "rect",
          xref: "paper",
          x0: 0,
          x1: 1,
          y0: at - 0.4,
          y1: at + 0.4,
          line: { width: 0 },
          ...(dense
            ? { y0: at + 0.4, y1: at + 0.6, fillcolor: theme("card") }
            : { layer: "below", fillcolor: theme("sunken") }),
        }))
        .concat(pauses),
    },
    {
      plotly_relayout(change) {
        const ends = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
        if (change["xaxis.autorange"]) timeWindow = null;
        else if (ends.every(isNumber)) timeWindow = ends.map((at) => run.start + at * time.unit);
        else return;
        showTimeline(view);
      },
    },
  );
}

function othersBars(tracks, time) {
  const spans = tracks.flatMap(({ others }, track) => others.map((span) => [track, ...span]));
  return {
    name: "others",
    type: "bar",
    orientation: "h",
    base: spans.map(([, start]) => time.at(start)),
    x: spans.map(([, start, end]) => (end - start) / time.unit),
    y: spans.map(([track]) => track),
    width: 0.8,
    hoverinfo: "text",
    hovertext: spans.map(
      ([, start, end]) => `<b>Another user or run</b><br>${duration(end - start)}`,
    ),
    marker: {
      color: theme("cancelled"),
      pattern: {
        shape: "/",
        size: 5,
        solidity: 0.3,
        bgcolor: "rgba(0,0,0,0)",
        fgcolor: theme("cancelled"),
      },
    },
  };
}

function bars(tracks, visible, time, view) {
  const shown = new Set(view.shown);
  const spans = visible.flatMap((each, track) =>
    each.map((span) => ({ ...span, track, rows: tracks[track].rows })),
  );
  const colours = new Map(STATES.map((state) => [state, theme(state)]));
  const other = theme("cancelled");
  return [
    {
      type: "bar",
      orientation: "h",
      base: spans.map((span) => time.at(span.start)),
      x: spans.map((span) => (span.end - span.start) / time.unit),
      y: spans.map(({ track, row, rows }) => track - 0.4 + (0.8 * (row + 0.5)) / rows),
      width: spans.map((span) => 0.8 / span.rows),
      customdata: spans.map((span) => span.trial.number),
      hoverinfo: "text",
      hovertext: spans.map(
        ({ trial, state, start, end }) =>
          `<b>Trial ${trial.number}</b> ${literal(state)}<br>${duration(end - start)}`,
      ),
      marker: {
        color: spans.map((span) => colours.get(span.state) ?? other),
        opacity: spans.map((span) => (shown.has(span.trial) ? 0.9 : 0.22)),
        line: { color: theme("card"), width: spans.length / tracks.length > 100 ? 0 : 0.6 },
      },
    },
  ];
}

function shading(tracks, from, to, time, node) {
  const length = Math.ceil(node.clientWidth / 3);
  const width = (to - from) / time.unit / length;
  return {
    type: "heatmap",
    x0: time.at(from) + width / 2,
    dx: width,
    zmin: 0,
    zmax: 1,
    showscale: false,
    z: tracks.map((track) => heldShares(track, from, to, length)),
    colorscale: [
      [0, theme("sunken")],
      [1, theme("ramp").split(" ")[3]],
    ],
    hovertemplate: "%{z:.0%} in use<extra></extra>",
  };
}
