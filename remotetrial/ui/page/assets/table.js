// The table of trials, a page at a time.

const PAGE_ROWS = 25;
const table = { sort: null, page: 0 }; // until a heading is clicked, the best come first

function columnsOf(view) {
  const show = ({ warnings }) => (warnings ? `⚠ ${clip(warnings[0], 40)}` : "");
  const meanOf = (trial) => view.pointOf.get(trial)?.value;
  const frontOf = (trial) => (isOnFront(trial, view) ? "yes" : null);
  const columns = [
    { key: "trial", name: "Trial", of: (trial) => trial.number },
    {
      key: "state",
      name: "State",
      of: (trial) => trial.state,
      show: (trial) => badge(trial.state),
    },
    {
      key: "value",
      name: view.valueName,
      of: (trial) => trial.value,
      show: (trial) => latestOf(trial) && element("span", { class: "quiet" }, latestOf(trial)),
      digits: 6,
    },
    ...(view.points ? [{ key: "mean", name: "Point's mean", of: meanOf, digits: 6 }] : []),
    ...view.scope.objectives.slice(1).map(([name]) => ({
      key: `objective ${name}`,
      name,
      of: objectiveOf(name, view),
      digits: 6,
    })),
    ...(view.scope.objectives.length ? [{ key: "front", name: "Front", of: frontOf }] : []),
    ...(view.trials.some((trial) => trial.warnings)
      ? [{ key: "warnings", name: "Warnings", of: (trial) => trial.warnings?.join(" "), show }]
      : []),
    ...(view.metric === null
      ? []
      : [{ key: "metric", name: view.metric, of: view.score, digits: 6 }]),
    ...view.parameters.map(({ name }) => ({
      key: `parameter ${name}`,
      name,
      of: (trial) => trial.parameters.get(name),
    })),
    { key: "time", name: "Time", of: secondsOf, show: (trial) => duration(secondsOf(trial)) },
    { key: "machine", name: "Machine", of: (trial) => placeName(trial.machine, trial.gpus) },
    ...(view.trials.some(reasonOf) ? [{ key: "reason", name: "Reason", of: reasonOf }] : []),
  ];
  for (const column of columns) {
    const numeric =
      column.key !== "trial" && view.trials.some((trial) => isNumber(column.of(trial)));
    column.class = numeric ? "numeric" : null;
  }
  return columns;
}

// Empty cells come last in both directions, and text after numbers.
function sortedRows(view, column, direction) {
  const kind = (cell) => (cell == null ? 2 : isNumber(cell) ? 0 : 1);
  const unfinished = (trial) =>
    !table.sort && column.key === "value" && trial.state !== "succeeded";
  return view.trials
    .map((trial) => ({ trial, cell: column.of(trial) }))
    .sort(
      (a, b) =>
        unfinished(a.trial) - unfinished(b.trial) ||
        kind(a.cell) - kind(b.cell) ||
        (a.cell == null ? 0 : direction * compareCells(a.cell, b.cell)),
    )
    .map(({ trial }) => trial);
}

function showTable(view) {
  const columns = remembered(view, "columns", () => columnsOf(view));
  if (!columns.some(({ key }) => key === table.sort?.key)) table.sort = null;
  const ranking = view.points ? "mean" : "value";
  const sort =
    table.sort ??
    (view.scope.goal ? { key: ranking, direction: -view.sign } : { key: "trial", direction: 1 });
  const shown = new Set(view.shown);
  const rows = remembered(view, `rows ${JSON.stringify(table.sort)}`, () => {
    const ranked = table.sort ? [] : view.scope.order.map((number) => run.trials.get(number));
    const column = columns.find(({ key }) => key === sort.key);
    return [...new Set([...ranked, ...sortedRows(view, column, sort.direction)])];
  }).filter((trial) => shown.has(trial));
  table.page = Math.max(0, Math.min(table.page, Math.ceil(rows.length / PAGE_ROWS) - 1));
  const first = table.page * PAGE_ROWS;
  const page = rows.slice(first, first + PAGE_ROWS);
  fill(find("#trials thead"), [
    element("tr", {}, ...columns.map((column) => heading(column, sort))),
  ]);
  fill(
    find("#trials tbody"),
    page.map((trial) => tableRow(trial, columns, view)),
  );
  const narrowed = rows.length < view.trials.length;
  say(
    find("#trials .note"),
    narrowed
      ? `${count(rows.length)} of ${plural(view.trials.length, "trial")} match the filter.`
      : rows.length
        ? "Click a row for its parameters, reason and log. Tick trials to compare them."
        : run.budget.undrawn
          ? `None of its ${plural(run.budget.undrawn, "trial")} has started yet.`
          : "There are no trials yet.",
  );
  say(find("#rows"), `${count(first + 1)}–${count(first + page.length)} of ${count(rows.length)}`);
  find("#download").disabled = !rows.length;
  find("#trials nav").hidden = rows.length <= PAGE_ROWS;
  find("#previous").disabled = first === 0;
  find("#next").disabled = first + PAGE_ROWS >= rows.length;
}

function heading(column, sort) {
  const active = sort.key === column.key;
  const onclick = () => {
    table.sort = { key: column.key, direction: active ? -sort.direction : 1 };
    actions.redraw({ charts: false });
  };
  const order = sort.direction > 0 ? "ascending" : "descending";
  return element(
    "th",
    { scope: "col", class: column.class, "aria-sort": active ? order : null },
    element("button", { class: "link", "data-key": column.key, onclick }, clip(column.name, 32)),
  );
}

function tickBox(number) {
  const onclick = (event) => {
    event.stopPropagation();
    if (!choice.ticked.delete(number)) choice.ticked.add(number);
    actions.redraw({ charts: false, keepPage: true });
  };
  return element("input", {
    type: "checkbox",
    checked: choice.ticked.has(number) ? "" : null,
    "aria-label": `Compare trial ${number}`,
    "data-key": `tick ${number}`,
    onclick,
  });
}

function tableRow(trial, columns, view) {
  const link = element("button", { class: "link", "data-key": trial.number }, String(trial.number));
  const cells = columns.map(({ key, of, show, digits, class: kind }) =>
    element(
      "td",
      { class: kind },
      ...(key === "trial"
        ? [tickBox(trial.number), link]
        : [show?.(trial) ?? clip(short(of(trial), digits), 120)]),
    ),
  );
  const onclick = () => actions.open(trial.number);
  return element("tr", { class: trial === view.best ? "best" : null, onclick }, ...cells);
}
