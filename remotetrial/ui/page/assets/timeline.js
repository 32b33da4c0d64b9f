// The timeline: a bar for each attempt or, where those are too many to tell apart, shading.

const MOST_BARS = 1500;
let timeWindow = null; // Unix seconds, while zoomed in

function showTimeline(view) {
  const { tracks } = view;
  const [from, to] = timeWindow ?? [run.start, Math.max(run.end, run.start + 0.001)];
  const visible = tracks.map(({ spans }) =>
    spans.filter(({ start, end }) => end >= from && start <= to),
  );
  const dense = visible.flat().length > MOST_BARS;
  const note = dense
    ? "Shading is time in use, and gaps are idle time. Drag to zoom in to single trials."
    : "Each bar is one attempt, and gaps are idle time. Drag to zoom, and double-click to go back.";
  const node = card("#timeline", tracks.length, note);
  if (!node) return;
  const shared = tracks.some((track) => track.rows > 2);
  node.style.height = `${44 + tracks.length * (tracks.length > 24 ? 16 : shared ? 44 : 26)}px`;
  whenSeen(node, () => {
    const time = clock();
    const narrow = node.clientWidth < 560;
    const label = ({ machine, gpu }) =>
      clip(machine, narrow ? 10 : 28) +
      (gpu === null ? "" : ` · ${narrow ? "" : "GPU "}${clip(String(gpu), 12)}`);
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
      [...traces, { type: "scatter", x: [], y: [], yaxis: "y2" }],
      {
        barmode: "overlay",
        uirevision: undefined,
        xaxis: axis({ ...time.axis, range: [time.at(from), time.at(to)], showgrid: false }),
        yaxis: side(tracks.map(label)),
        yaxis2: {
          ...side(tracks.map((track) => `${percent(1 - track.busy)} idle`)),
          overlaying: "y",
          side: "right",
        },
        shapes: tracks.map((_, at) => ({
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
        })),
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
  });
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
