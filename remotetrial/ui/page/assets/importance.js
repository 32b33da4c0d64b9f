// Which parameters matter, and any two of them against each other.

function showImportance(view) {
  const weights = view.scope.importance;
  const note =
    `How much each sets the points with the best ${view.valueName} apart from the rest, by ` +
    "Optuna's PED-ANOVA. It ignores the filter, and is rough with few points.";
  card("#importance", weights.length > 1, note);
  const rows = weights.flatMap(([name, share]) => [
    element("dt", { title: name }, name),
    element("dd", {}, element("span", { style: `width: ${80 * share}%` }), percent(share)),
  ]);
  fill(find("#importance dl"), weights.length > 1 ? rows : []);
}

// Fills a card's two menus with `names`, and returns the two that are chosen.
function chosenAxes(id, names) {
  const first = [choice.axes.get(`${id}-first`), ...names].find((name) => names.includes(name));
  const others = names.filter((name) => name !== first);
  const second = [choice.axes.get(`${id}-second`), ...others].find((name) => others.includes(name));
  const options = (some) => some.map((name) => [name, name]);
  menu(find(`#${id}-first`), options(names), first);
  menu(find(`#${id}-second`), options(others), second);
  return [first, second];
}

function showPair(view) {
  const [drawn, failed] = [sample(view.scored, view, 600), sample(view.failed, view, 300)];
  const shade = view.scope.goal ? "better" : `higher ${view.scoreName}`;
  const note = `Stronger colour is ${shade}.${failed.length ? " Crosses failed." : ""}`;
  const present = view.dimensions.length > 1 && view.trials.length > 1 && drawn.length;
  const node = card("#pair", present, note + sampleNote(drawn, view.scored));
  if (!node) return;
  const weights = new Map(view.scope.importance);
  const ranked = view.dimensions.toSorted(
    (a, b) => (weights.get(b.name) ?? 0) - (weights.get(a.name) ?? 0),
  );
  const names = chosenAxes(
    "pair",
    ranked.map(({ name }) => name),
  );
  whenSeen(node, () => {
    const [across, up] = names.map((name) =>
      parameterScale(
        ranked.find((each) => each.name === name),
        view,
      ),
    );
    const [x, y] = [spread(across, names[0]), spread(up, names[1], 0.754878)];
    const describe = describing(...names);
    const { tickangle, extra } = slant(across, node.clientWidth - 60);
    node.style.height = `${Math.max(260, 14 * up.ticks.length) + extra}px`;
    plot(node, [crosses(failed, x, y, describe), ...dots(drawn, view, x, describe, y)], {
      xaxis: choiceAxis(across, { tickangle, title: axisTitle(names[0]) }),
      yaxis: choiceAxis(up, { title: axisTitle(names[1]) }),
    });
  });
}
