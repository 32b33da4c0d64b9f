// Joins the parts: reads the run, follows it if it is served, and redraws on each choice.

const [storedData, storedLogs] = chosenRun(
  ["#data", "#stored-logs"].map((id) => JSON.parse(find(id).textContent)),
);
const served = storedLogs === null;
let current = null;

async function ask(path) {
  const answer = await fetch(path + location.search, { signal: AbortSignal.timeout(60000) }).catch(
    () => {
      throw new Error("`remotetrial view` does not answer.");
    },
  );
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

async function readTrial({ number, curves }) {
  if (served) return ask(`trials/${number}`).catch((error) => ({ curves, logs: error.message }));
  const elsewhere = `This log did not fit in the report. Run: remotetrial logs ${run.id} ${number}`;
  return { curves, logs: storedLogs[number] ?? elsewhere };
}

function show({ charts = true } = {}) {
  if (charts) {
    current = survey();
    current.tracks = findTracks();
    current.shown = filtered(current);
    current.scored = current.shown.filter((trial) => isNumber(current.score(trial)));
    for (const part of [
      showSummary,
      showProgress,
      showCurves,
      showParallel,
      showParameters,
      showTimeline,
    ]) {
      part(current);
    }
  }
  showTable(current);
}

actions.open = (number) => showDetail(number, current, readTrial);
actions.redraw = (options) => {
  table.page = 0;
  show(options);
};

// An ended run is followed too, since it may be resumed. A large one is asked less often.
async function follow() {
  const began = performance.now();
  if (!document.hidden && !pressed) {
    const changes = await ask(`changes/${run.revision}`).catch((error) => error);
    const failed = changes instanceof Error;
    say(find("#offline"), failed ? `Not updating. ${changes.message}` : "");
    if (!failed && absorb(changes)) {
      show();
      if (find("#detail").open) await actions.open(opened);
    }
  }
  const [least, rest] = run.state === "running" ? [1500, 8] : [4000, 40];
  setTimeout(follow, Math.min(30000, Math.max(least, rest * (performance.now() - began))));
}

function debounced(action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, 120);
  };
}

function onChoice(id, take) {
  find(id).addEventListener("change", ({ target }) => {
    take(target);
    actions.redraw();
  });
}

onChoice("#scope", ({ value }) =>
  Object.assign(choice, { scope: value, metric: null, ranges: new Map() }),
);
onChoice("#metric", ({ value }) => (choice.metric = JSON.parse(value)));
onChoice("#log", ({ checked }) => (choice.log = checked));
find("#filter").addEventListener(
  "input",
  debounced(() => {
    choice.query = find("#filter").value;
    actions.redraw();
  }),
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
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => show());
addEventListener("resize", debounced(show));

absorb(storedData);
show();
if (served) setTimeout(follow, 1500);
