// Who held each GPU, and when. Trials without a GPU have one track on their machine.

const MOST_UNUSED = 16;

// Every job counts, whatever is filtered: a GPU that another search held was not idle.
// The seconds are Python's: `held` by this run, of those that were `usable`.
function findTracks() {
  const nameOf = (machine, gpu) => (gpu === null ? machine : placeName(machine, [gpu]));
  const tracks = new Map(
    run.usage.tracks.map((track) => {
      const name = nameOf(track.machine, track.gpu);
      return [name, { ...track, name, spans: [] }];
    }),
  );
  for (const trial of run.trials.values()) {
    for (const { started, ended, outcome, places } of trial.attempts) {
      const state = outcome ?? (run.state === "running" ? "running" : "interrupted");
      const end = Math.max(started, ended ?? (outcome ? started : run.end));
      for (const [machine, gpus] of places) {
        for (const gpu of gpus.length ? gpus : [null]) {
          tracks.get(nameOf(machine, gpu)).spans.push({ trial, state, start: started, end });
        }
      }
    }
  }
  const all = [...tracks.values()].sort((a, b) => collate(a.name, b.name));
  // A run whose trials take no GPU has wasted none.
  const used = all.filter((track) => track.spans.length);
  const wantsGpus = !used.length || used.some((track) => track.gpu !== null);
  const unused = all.filter((track) => wantsGpus && !track.spans.length).slice(0, MOST_UNUSED);
  return all.filter((track) => track.spans.length || unused.includes(track)).map(arrange);
}

// Gives trials that overlap separate rows, and finds the stretches in which any of them ran.
function arrange(track) {
  const [rows, stretches] = [[], []];
  for (const span of track.spans.sort((a, b) => a.start - b.start)) {
    span.row = rows.findIndex((end) => end <= span.start);
    if (span.row < 0) span.row = rows.length;
    rows[span.row] = span.end;
    const last = stretches.at(-1);
    if (last && span.start <= last.end) last.end = Math.max(last.end, span.end);
    else stretches.push({ start: span.start, end: span.end });
  }
  return { ...track, rows: rows.length, stretches };
}

// The share of each of `length` equal slices of time in which a track was held.
function heldShares(track, from, to, length) {
  const shares = new Array(length).fill(0);
  for (const { start, end } of track.stretches) {
    const [a, b] = [start, end].map((time) => ((time - from) / (to - from)) * length);
    for (let at = Math.max(0, Math.floor(a)); at < Math.min(length, b); at += 1) {
      shares[at] += Math.min(b, at + 1) - Math.max(a, at);
    }
  }
  return shares;
}
