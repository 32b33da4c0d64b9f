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

function bestTile({ best, scope, valueName, pointOf }) {
  const point = pointOf.get(best);
  const title = `Best ${scope.repeat.length ? "mean " : ""}${valueName}`;
  if (!best)
    return tile(title, "–", [
      scope.goal ? "No trial has succeeded with a number" : "No goal was set",
    ]);
  const why = scope.goal === "maximize" ? "highest" : "lowest";
  const std = point?.std == null ? "" : `± ${short(point.std, 3)} `;
  const detail = point
    ? [`${std}over ${plural(point.counted, "repeat")}. Median: `, trialLink(best.number)]
    : [trialLink(best.number), `, the ${why}`];
  const doubts = ((point ?? best).warnings ?? []).slice(0, 1).map(warning);
  return tile(title, short((point ?? best).value, 6), [...detail, ...doubts], "best");
}

// The trials that are still to be drawn count as waiting, as they do in `status`.
function countsOf({ scope, trials }) {
  const counts = new Map(STATES.map((state) => [state, 0]));
  for (const { state } of trials) counts.set(state, counts.get(state) + 1);
  const hasBudget = scope.key === "all" || scope.job === run.budget.job;
  if (hasBudget) counts.set("waiting", counts.get("waiting") + run.budget.undrawn);
  return counts;
}

function trialsTile(counts) {
  const total = [...counts.values()].reduce((sum, number) => sum + number, 0);
  const ended = total - counts.get("running") - counts.get("waiting");
  const bar = [...counts]
    .filter(([, number]) => number)
    .map(([state, number]) =>
      element("span", {
        "data-state": state,
        style: `flex: ${number}`,
        title: `${count(number)} ${state}`,
      }),
    );
  const isKnown = ended < total && !run.budget.isOpen;
  const figure = isKnown ? `${count(ended)} of ${count(total)}` : count(ended);
  return tile("Trials ended", figure, [element("div", { class: "bar" }, ...bar)]);
}

function timeTile() {
  if (run.start === null) return tile("Elapsed", "–", ["No trial has started"]);
  const { secondsLeft, duration: limit, elapsed } = run.budget;
  const lines = [
    secondsLeft == null
      ? `From ${moment(run.start, "short")}`
      : `About ${duration(secondsLeft)} left`,
    ...(limit
      ? [`${percent(Math.min(1, elapsed / limit))} of a duration of ${duration(limit)}`]
      : []),
  ];
  return tile(
    "Elapsed",
    duration(run.usage.seconds),
    lines.map((line) => element("p", {}, line)),
  );
}

function usageTile() {
  const { share, tracks } = run.usage;
  const used = tracks.filter(({ gpu, held, usable }) => (share ? gpu !== null && usable : held));
  const machines = new Set(used.map((track) => track.machine)).size;
  if (!share) return tile("Machines used", count(machines), ["No trial has held a GPU"]);
  return tile("GPU time in use", percent(share), [
    `Of the time that ${plural(used.length, "GPU")} on ${plural(machines, "machine")} could be used`,
  ]);
}

function showSummary(view) {
  document.title = `${run.name || run.id} · remotetrial`;
  say(find("#name"), run.name || `Run ${run.id}`);
  say(find("#run-id"), run.name ? run.id : "");
  say(find("#error"), run.error);
  const isStale = !actions.ask && run.state === "running";
  const stale = `The run was live when this report was written, ${moment(run.now)}. It does not update.`;
  say(find("#hints"), [...(isStale ? [stale] : []), ...run.hints].join("\n"));
  say(find("#written"), actions.ask ? "" : `Written ${moment(run.now)}`);
  say(find("#remarks"), view.scope.remarks.join("\n"));
  fill(find("#state"), [badge(run.state)]);
  const counts = remembered(view, "counts", () => countsOf(view));
  fill(find("#tiles"), [bestTile(view), trialsTile(counts), timeTile(), usageTile()]);
  showStatus();
  showControls(
    view,
    [...counts].filter(([state, number]) => number || choice.states.has(state)),
  );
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
  list(
    "#running",
    (run.state === "running" ? run.running : [])
      .map(({ trial }) => run.trials.get(trial))
      .filter((trial) => trial?.state === "running")
      .map((trial) => [
        trialLink(trial.number),
        element("span", {}, latestOf(trial) ?? "no report yet"),
        quiet(`${placeName(trial.machine, trial.gpus)}, ${duration(secondsOf(trial))}`),
      ]),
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
  const field = (id, options, chosen) => {
    find(`${id}-field`).hidden = options.length < 2;
    menu(find(id), options, chosen);
  };
  field(
    "#scope",
    view.options.map(({ key, label }) => [key, label]),
    view.scope.key,
  );
  field(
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
