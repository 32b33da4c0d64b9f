// The table's trials as a CSV file. Its columns are named as those of `export` are.

// As in `export`, a quote mark goes before text that a spreadsheet would run as a formula.
function csvCell(value) {
  let text = String(value ?? "");
  const isPlain = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text);
  if (!isPlain && /^([\t\r]|\s*[=+\-@＝＋－＠])/.test(text)) text = `'${text}`;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function downloadCsv(view) {
  const time = (seconds) => seconds && new Date(1000 * seconds).toISOString();
  const each = (field) =>
    distinct(view.shown.map((trial) => trial[field])).map(({ name }) => [
      `${field}.${name}`,
      (trial) => trial[field].get(name),
    ]);
  const ofPoint = (field) => [`point.${field}`, (trial) => view.pointOf.get(trial)?.[field]];
  const columns = [
    ...["number", "state", "value", "machine"].map((name) => [name, (trial) => trial[name]]),
    ["started", (trial) => time(trial.started)],
    ["ended", (trial) => time(trial.ended)],
    ["reason", (trial) => trial.reason],
    ["warnings", (trial) => trial.warnings?.join("\n")],
    ["parent", (trial) => trial.parent],
    ...(view.points ? ["value", "std"].map(ofPoint) : []),
    ...(view.scope.objectives.length ? [["pareto", (trial) => isOnFront(trial, view)]] : []),
    ...each("parameters"),
    ...each("metrics"),
  ];
  const rows = [
    columns.map(([name]) => name),
    ...view.shown.map((trial) => columns.map(([, of]) => of(trial))),
  ];
  const lines = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  element("a", { href, download: `${run.id}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
