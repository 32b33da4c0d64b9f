// Several objectives against each other, with the Pareto front that Python found.

// The first objective is the value. Another may have been reported in any case.
function objectiveOf(name, view) {
  if (name === view.scope.objectives[0][0]) return (mark) => mark.value;
  const isIt = ([key]) => key.toLowerCase() === name.toLowerCase();
  return (mark) => mark.metrics.get(name) ?? [...mark.metrics].find(isIt)?.[1];
}

function showFront(view) {
  const goals = new Map(view.scope.objectives);
  if (!goals.size) return card("#front", false, "");
  const [upName, acrossName] = chosenAxes("front", [...goals.keys()]);
  const [x, y] = [acrossName, upName].map((name) => objectiveOf(name, view));
  const marks = view.shownMarks.filter((mark) => isNumber(x(mark)) && isNumber(y(mark)));
  const front = marks.filter((mark) => view.front.has(mark.number)).sort((a, b) => x(a) - x(b));
  const drawn = [...new Set([...sample(marks, view, 1000), ...front])];
  const all = goals.size > 2 ? `all ${goals.size} objectives` : "both objectives";
  const note = `Rings mark the ${plural(view.front.size, "point")} that no other beats on ${all}.`;
  const node = card("#front", marks.length, note + sampleNote(drawn, marks));
  if (!node) return;
  whenSeen(node, () => {
    const rings = {
      name: "front",
      type: "scatter",
      mode: goals.size > 2 ? "markers" : "lines+markers",
      hoverinfo: "skip",
      cliponaxis: false,
      x: front.map(x),
      y: front.map(y),
      line: {
        color: theme("best"),
        width: 1,
        shape: goals.get(acrossName) === "minimize" ? "hv" : "vh",
      },
      marker: { symbol: "circle-open", size: 15, color: theme("best") },
    };
    const describe = (mark) =>
      [...goals.keys()]
        .slice(1)
        .map((name) => `${name} ${short(objectiveOf(name, view)(mark), 6)}`);
    const titled = (name) => axis({ title: axisTitle(`${name} (${goals.get(name)})`) });
    plot(node, [rings, ...dots(drawn, view, x, describe, y)], {
      xaxis: titled(acrossName),
      yaxis: titled(upName),
    });
  });
}
