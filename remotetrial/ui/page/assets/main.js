// Joins the parts: reads the run, follows it if it is served, and redraws on each choice.

// The logs are the larger part of a report, so they are parsed only when a trial is opened.
const served = find("#stored-logs").firstChild.substringData(0, 4) === "null";
let [storedData, storedLogs, runPlace] = chosenRun([JSON.parse(find("#data").textContent), null]);
let current = null;

async function ask(path, fields = {}) {
  const query = `${location.search}&${new URLSearchParams({ run: runPlace, ...fields })}`;
  const answer = await fetch(path + query, { signal: AbortSignal.timeout(60000) }).catch(() => {
    throw new Error("`remotetrial view` does not answer.");
  });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

async function readTrial({ number, curves }) {
  if (served) return ask(`trials/${number}`).catch((error) => ({ curves, logs: error.message }));
  storedLogs ??= JSON.parse(find("#stored-logs").textContent);
  const elsewhere = `This log did not fit in the report. Run: remotetrial logs ${run.id} ${number}`;
  return { curves, ...(storedLogs[number] ?? { logs: elsewhere }) };
}

// `fresh` is for new data, another search or another metric. A filter needs no new survey.
function show({ charts = true, fresh = false } = {}) {
  if (fresh) current = survey();
  if (charts) {
    applyFilter(current);
    for (const part of [
      showSummary,
      showComparison,
      showPoints,
      showFront,
      showProgress,
      showCurves,
      showImportance,
      showPair,
      showParallel,
      showParameters,
      showTimeline,
    ]) {
      part(current);
    }
  }
  showTable(current);
  showTicked(current);
  writeAddress();
}

actions.ask = served ? ask : null;
actions.open = (number) => showDetail(number, current, readTrial);
actions.redraw = (options) => {
  if (!options?.keepPage) table.page = 0;
  show(options);
};

// An ended run is followed too, since it may be resumed. A large one is asked less often.
async function follow() {
  const began = performance.now();
  if (!document.hidden && !pressed) {
    const changes = await ask(`changes/${run.revision}`).catch((error) => error);
    const failed = changes instanceof Error;
    say(find("#offline"), failed ? `Not updating. ${changes.message}` : "");
    if (together && !failed) {
      together = await ask("comparison").catch(() => together);
      showComparison();
    }
    if (!failed && absorb(changes)) {
      show({ fresh: true });
      if (find("#detail").open) await actions.open(choice.trial);
    }
  }
  const [least, rest] = run.state === "running" ? [1500, 8] : [4000, 40];
  setTimeout(follow, Math.min(30000, Math.max(least, rest * (performance.now() - began))));
}

function onChoice(id, take, options) {
  find(id).addEventListener("change", ({ target }) => {
    take(target);
    actions.redraw(options);
  });
}

onChoice(
  "#scope",
  ({ value }) => Object.assign(choice, { scope: value, metric: null, ranges: new Map() }),
  { fresh: true },
);
onChoice("#metric", ({ value }) => (choice.metric = JSON.parse(value)), { fresh: true });
onChoice("#log", ({ checked }) => (choice.log = checked));
for (const id of ["pair-first", "pair-second", "front-first", "front-second"]) {
  onChoice(`#${id}`, ({ value }) => choice.axes.set(id, value));
}
find("#filter").addEventListener(
  "input",
  debounced(() => {
    choice.query = find("#filter").value;
    actions.redraw();
  }, 80),
);
for (const [id, step] of [
  ["#previous", -1],
  ["#next", 1],
]) {
  find(id).addEventListener("click", () => {
    table.page += step;
    show({ charts: false });
  });
}
find("#download").addEventListener("click", () => downloadCsv(current));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => show());
addEventListener(
  "resize",
  debounced(() => show(), 120),
);

find("#filter").value = choice.query;
find("#log").checked = choice.log;
absorb(storedData);
if (!run.trials.has(choice.trial)) choice.trial = null;
show({ fresh: true });
if (choice.trial !== null) actions.open(choice.trial);
if (served) setTimeout(follow, 1500);
