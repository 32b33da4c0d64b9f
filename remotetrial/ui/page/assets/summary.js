// The top of the page: the run's state, its main figures, its machines and the controls.

function tile(title, figure, detail, kind = "") {
  return element(
    "div",
    { class: "card" },
    element("h3", {}, title),
    element("p", { class: `figure ${kind}` }, figure),
    element("div", { class: "quiet" }, ...detail),
  );
}

function bestTile({ best, scope, valueName }) {
  const title = `Best ${valueName}`;
  if (!best)
    return tile(title, "–", [
      scope.goal ? "No trial has succeeded with a number" : "No goal was set",
    ]);
  const link = element(
    "button",
    { class: "link", onclick: () => actions.open(best.number) },
    `Trial ${best.number}`,
  );
  const why = scope.goal === "maximize" ? "highest" : "lowest";
  const detail = [link, `, the ${why}`, ...warningsOf(best).slice(0, 1)];
  return tile(title, short(best.value, 6), detail, "best");
}

function usageTile(tracks) {
  const gpus = tracks.filter((track) => track.gpu !== null && track.spans.length);
  const machines = new Set((gpus.length ? gpus : tracks).map((track) => track.machine)).size;
  if (!gpus.length) return tile("Machines used", count(machines), ["No trial has held a GPU"]);
  const busy = gpus.reduce((sum, track) => sum + track.busy, 0) / gpus.length;
  return tile("GPU time in use", percent(busy), [
    `${plural(gpus.length, "GPU")} on ${plural(machines, "machine")}`,
  ]);
}

function showSummary(view) {
  document.title = `${run.name || run.id} · remotetrial`;
  say(find("#name"), run.name || `Run ${run.id}`);
  say(find("#run-id"), run.name ? run.id : "");
  say(find("#error"), run.error);
  fill(find("#state"), [badge(run.state)]);
  const counts = STATES.map((state) => [
    state,
    view.trials.filter((trial) => trial.state === state).length,
  ]).filter(([state, number]) => number || choice.states.has(state));
  const bar = counts
    .filter(([, number]) => number)
    .map(([state, number]) =>
      element("span", {
        "data-state": state,
        style: `flex: ${number}`,
        title: `${count(number)} ${state}`,
      }),
    );
  fill(find("#tiles"), [
    bestTile(view),
    tile("Trials", count(view.trials.length), [element("div", { class: "bar" }, ...bar)]),
    run.start === null
      ? tile("Elapsed", "–", ["No trial has started"])
      : tile("Elapsed", duration(run.end - run.start), [`From ${moment(run.start, "short")}`]),
    usageTile(view.tracks),
  ]);
  showStatus();
  showControls(view, counts);
}

function showStatus() {
  const list = (id, rows) => {
    find(id).hidden = !rows.length;
    fill(
      find(`${id} ul`),
      rows.map(([name, ...rest]) => element("li", {}, element("b", {}, name), ...rest)),
    );
  };
  const quiet = (text) => element("span", { class: "quiet" }, text ?? "");
  const troubled = run.machines.toSorted((a, b) => Boolean(b.reason) - Boolean(a.reason));
  list(
    "#machines",
    troubled.map(({ name, state, reason }) => [name, badge(state), quiet(reason)]),
  );
  const reasons = new Map();
  for (const { trial, reason } of run.waiting) {
    if (!reasons.has(reason)) reasons.set(reason, []);
    reasons.get(reason).push(trial);
  }
  list(
    "#waiting",
    [...reasons].map(([reason, trials]) => [
      `Trial${trials.length > 1 ? "s" : ""} ${trials.slice(0, 3).join(", ")}${trials.length > 3 ? ", …" : ""}`,
      quiet(reason),
    ]),
  );
}

function showControls(view, counts) {
  const menu = (id, options, chosen) => {
    find(`${id}-field`).hidden = options.length < 2;
    fill(
      find(id),
      options.map(([value, label]) => element("option", { value }, label)),
    );
    if (find(id).value !== chosen) find(id).value = chosen;
  };
  menu(
    "#scope",
    view.options.map(({ key, label }) => [key, label]),
    view.scope.key,
  );
  menu(
    "#metric",
    view.metrics.map((name) => [JSON.stringify(name), name ?? view.valueName]),
    JSON.stringify(view.metric),
  );
  const chip = (key, pressed, toggle, ...content) => {
    const onclick = () => {
      toggle();
      actions.redraw();
    };
    return element("button", { "data-key": key, "aria-pressed": pressed, onclick }, ...content);
  };
  const { states, ranges } = choice;
  fill(find("#chips"), [
    ...counts.map(([state, number]) =>
      chip(
        state,
        states.has(state),
        () => states.delete(state) || states.add(state),
        badge(state),
        ` ${count(number)}`,
      ),
    ),
    ...[...ranges].map(([key, { label }]) =>
      chip(key, true, () => ranges.delete(key), `${clip(label, 38)} ×`),
    ),
  ]);
}
