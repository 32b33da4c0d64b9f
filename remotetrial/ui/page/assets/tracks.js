// Who held each GPU, and when. Trials without a GPU have one track on their machine.

const MOST_UNUSED = 16;

// Every job counts, whatever is filtered: a GPU that another search held was not idle.
function findTracks() {
  const tracks = new Map();
  for (const trial of run.trials.values()) {
    for (const { started, ended, outcome, places } of trial.attempts) {
      const state = outcome ?? (run.state === "running" ? "running" : "interrupted");
      const end = Math.max(started, ended ?? (outcome ? started : run.end));
      for (const [machine, gpus] of places) {
        for (const gpu of gpus.length ? gpus : [null]) {
          const name = gpu === null ? machine : placeName(machine, [gpu]);
          if (!tracks.has(name)) tracks.set(name, { name, machine, gpu, spans: [] });
          tracks.get(name).spans.push({ trial, state, start: started, end });
        }
      }
    }
  }
  for (const track of unusedTracks(tracks)) tracks.set(track.name, track);
  return [...tracks.values()].sort((a, b) => collate(a.name, b.name)).map(arrange);
}

// GPUs that stood free and got no trial. A run whose trials take no GPU has wasted none.
function unusedTracks(used) {
  if (![...used.values()].some((track) => track.gpu !== null)) return [];
  return run.freeGpus
    .flatMap(([machine, gpus]) =>
      gpus.map((gpu) => ({ name: placeName(machine, [gpu]), machine, gpu, spans: [] })),
    )
    .filter((track) => !used.has(track.name))
    .sort((a, b) => collate(a.name, b.name))
    .slice(0, MOST_UNUSED);
}

// Gives trials that overlap separate rows, and finds the stretches in which any of them ran.
function arrange(track) {
  const [rows, held] = [[], []];
  for (const span of track.spans.sort((a, b) => a.start - b.start)) {
    span.row = rows.findIndex((end) => end <= span.start);
    if (span.row < 0) span.row = rows.length;
    rows[span.row] = span.end;
    const last = held.at(-1);
    if (last && span.start <= last.end) last.end = Math.max(last.end, span.end);
    else held.push({ start: span.start, end: span.end });
  }
  const seconds = held.reduce((sum, { start, end }) => sum + end - start, 0);
  return { ...track, rows: rows.length, held, seconds, busy: seconds / (run.end - run.start || 1) };
}

// The share of each of `length` equal slices of time in which a track was held.
function heldShares(track, from, to, length) {
  const shares = new Array(length).fill(0);
  for (const { start, end } of track.held) {
    const [a, b] = [start, end].map((time) => ((time - from) / (to - from)) * length);
    for (let at = Math.max(0, Math.floor(a)); at < Math.min(length, b); at += 1) {
      shares[at] += Math.min(b, at + 1) - Math.max(a, at);
    }
  }
  return shares;
}
