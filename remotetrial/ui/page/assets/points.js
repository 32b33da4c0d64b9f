// Under `repeat`: the points in their rank, each with its mean and the spread of its repeats.

const MOST_POINTS = 10;

function showPoints(view) {
  const points = view.points ? view.shownMarks.slice(0, MOST_POINTS) : [];
  const some = points.length < view.shownMarks.length ? `The first ${points.length} of ` : "";
  const order = view.scope.goal ? "best first" : "in the order in which they ran, with no goal";
  const note =
    `${some}${plural(view.shownMarks.length, "point")}, ${order}. ` +
    "Each dot is one repeat, and the band is one standard deviation about the mean.";
  card("#points", points.length, note);
  if (!points.length) return fill(find("#points table"), []);
  const valued = (point) =>
    point.members.filter((trial) => trial.state === "succeeded" && isNumber(trial.value));
  const band = ({ value, std }) => [value - (std ?? 0), value + (std ?? 0)];
  const [low, high] = extent(
    points.flatMap((point) => [...band(point), ...valued(point).map((trial) => trial.value)]),
  );
  const at = (value) => (high > low ? (100 * (value - low)) / (high - low) : 50);
  const strip = (point) => {
    const [from, to] = band(point).map(at);
    const dot = ({ number, value }) =>
      element("span", {
        class: "dot",
        title: `Trial ${number}: ${short(value, 6)}`,
        style: `left: ${at(value)}%`,
      });
    return element(
      "div",
      { class: "spread" },
      element("span", { class: "band", style: `left: ${from}%; width: ${to - from}%` }),
      element("span", { class: "mean", style: `left: ${at(point.value)}%` }),
      ...valued(point).map(dot),
    );
  };
  const repeats = ({ counted, lacking, members }) => {
    const failed = members.filter((trial) => trial.state === "failed").length;
    return `${counted} of ${counted + lacking}${failed ? `, ${failed} failed` : ""}`;
  };
  const names = view.dimensions.map(({ name }) => name);
  const place = view.scope.goal ? "Rank" : "Point";
  const head = [place, `Mean ${view.valueName}`, "Std", "Spread", "Repeats", ...names];
  const rows = points.map((point) =>
    element(
      "tr",
      {
        class: point.number === view.best?.number ? "leader" : null,
        title: point.warnings.join("\n") || null,
        onclick: () => actions.open(point.number),
      },
      ...[
        trialLink(point.number, String(view.points.indexOf(point) + 1)),
        short(point.value, 6) + (point.warnings.length ? " ⚠" : ""),
        short(point.std, 3),
        strip(point),
        element("span", { class: point.lacking ? "doubted" : null }, repeats(point)),
        ...names.map((name) => clip(short(point.parameters.get(name)), 120)),
      ].map((cell) => element("td", {}, cell)),
    ),
  );
  fill(find("#points table"), [headRow(head), element("tbody", {}, ...rows)]);
}
