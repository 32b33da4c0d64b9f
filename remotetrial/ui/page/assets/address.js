// Keeps the reader's choices after the `#` of the address, so that a reload or a link has them.

const TEXTS = { run: "run", scope: "show", metric: "metric", query: "filter" };

function writeAddress() {
  const fields = new URLSearchParams();
  for (const [name, key] of Object.entries(TEXTS)) if (choice[name]) fields.set(key, choice[name]);
  if (choice.log) fields.set("log", "1");
  if (choice.trial !== null) fields.set("trial", choice.trial);
  for (const name of ["states", "ticked"]) {
    if (choice[name].size) fields.set(name, [...choice[name]].join(" "));
  }
  for (const name of ["ranges", "scales", "axes"]) {
    if (choice[name].size) fields.set(name, JSON.stringify([...choice[name]]));
  }
  const hash = fields.size ? `#${fields}` : "";
  if (hash !== location.hash) history.replaceState(null, "", hash || location.href.split("#")[0]);
}

// Whatever is damaged in a pasted address is left out.
function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const words = (key) => fields.get(key)?.split(" ") ?? [];
  const numbers = (key) => words(key).flatMap((word) => (/^\d+$/.test(word) ? [+word] : []));
  const pairs = (key, fits) => {
    try {
      return new Map(JSON.parse(fields.get(key)).filter(([, value]) => fits(value)));
    } catch {
      return new Map();
    }
  };
  const isText = (value) => typeof value === "string";
  for (const [name, key] of Object.entries(TEXTS)) choice[name] = fields.get(key) ?? choice[name];
  Object.assign(choice, {
    log: fields.has("log"),
    trial: numbers("trial")[0] ?? null,
    states: new Set(words("states").filter((state) => STATES.includes(state))),
    ticked: new Set(numbers("ticked")),
    ranges: pairs("ranges", (range) => isText(range.label) && Array.isArray(range.others)),
    scales: pairs("scales", (scale) => ["linear", "log", "even"].includes(scale)),
    axes: pairs("axes", isText),
  });
}

readAddress();
addEventListener("hashchange", () => location.reload());
