// The open trial's logs: their ends and, from `view`, any page of one and a search through it.

const LOG_PAGE = 1000; // lines, as the server gives them

// `logs` is pairs of a stream's name and its text, or a sentence that says why there are none.
// `cut` names the streams that have earlier lines.
function showLogs({ logs, cut = [] }, number) {
  const streams = Array.isArray(logs) ? logs : [];
  const blocks = streams.flatMap(([name, text]) => [
    element("h3", {}, `End of ${name}`),
    element("pre", { tabindex: 0, "data-key": name }, text),
    ...wayToTheRest(number, name, cut.includes(name)),
  ]);
  const excuse = Array.isArray(logs) ? "This trial has written nothing." : logs;
  const all = () => [...find("#logs").querySelectorAll("pre")];
  // A log follows its end, unless the reader has scrolled up in it.
  const held = new Map(
    all()
      .filter((pre) => pre.scrollTop + pre.clientHeight < pre.scrollHeight - 4)
      .map((pre) => [pre.dataset.key, pre.scrollTop]),
  );
  const content = blocks.length
    ? blocks
    : [element("h3", {}, "Log"), element("p", { class: "quiet" }, excuse)];
  if (!fill(find("#logs"), content)) return;
  for (const pre of all()) pre.scrollTop = held.get(pre.dataset.key) ?? pre.scrollHeight;
}

function wayToTheRest(number, stream, isCut) {
  if (actions.ask) {
    const onclick = () => openLog(number, stream);
    const marks = { class: "link more", "data-key": `whole ${stream}`, "data-trial": number };
    return [element("button", { ...marks, onclick }, `Read and search all of ${stream}`)];
  }
  const rank = stream.match(/\.rank(\d+)/)?.[1];
  const command = `remotetrial logs ${run.id} ${number}${rank ? ` --rank ${rank}` : ""}`;
  const text = `Earlier lines are not in this report. See \`remotetrial view\`, or run: ${command}`;
  return isCut ? [element("p", { class: "quiet more" }, text)] : [];
}

const reading = { number: null, stream: null, asked: 0, starts: [], next: null };

function openLog(number, stream) {
  Object.assign(reading, { number, stream, starts: [] });
  say(find("#whole-log h2"), `Trial ${number}: ${stream}`);
  find("#log-search").value = "";
  fill(find("#whole-log pre"), []);
  find("#whole-log").showModal();
  turnLog(1);
}

// Shows the page that starts at line `from`, and scrolls to the line `marked`.
async function turnLog(from, marked) {
  const [asked, text] = [++reading.asked, find("#log-search").value];
  const fields = { stream: reading.stream, from, find: text };
  const page = await actions.ask(`logs/${reading.number}`, fields).catch((error) => error);
  if (asked !== reading.asked) return;
  if (page instanceof Error) return say(find("#log-place"), page.message);
  const { lines, total, matches } = page;
  const inContext = (line) => () => {
    find("#log-search").value = "";
    reading.starts = [];
    turnLog(Math.max(1, line - LOG_PAGE / 2), line);
  };
  const rows = lines.map(([line, words]) => {
    const marks = { "data-line": line, class: line === marked ? "marked" : null };
    return text
      ? element("button", { ...marks, onclick: inContext(line) }, words)
      : element("span", marks, words);
  });
  const pre = find("#whole-log pre");
  pre.replaceChildren(...rows);
  pre.scrollTop = 0;
  pre.querySelector(".marked")?.scrollIntoView({ block: "center" });
  const last = lines.at(-1)?.[0] ?? 0;
  Object.assign(reading, { from, total, next: last + 1 });
  say(
    find("#log-place"),
    text
      ? `${count(matches)} of ${plural(total, "line")} match. Click one to see it in its place.`
      : `Lines ${count(Math.min(from, last))}–${count(last)} of ${count(total)}`,
  );
  find("#log-earlier").disabled = from === 1;
  find("#log-later").disabled = lines.length < LOG_PAGE || last >= total;
  find("#log-end").hidden = Boolean(text);
}

find("#log-search").addEventListener(
  "input",
  debounced(() => {
    reading.starts = [];
    turnLog(1);
  }, 200),
);
find("#log-earlier").addEventListener("click", () =>
  turnLog(reading.starts.pop() ?? Math.max(1, reading.from - LOG_PAGE)),
);
find("#log-later").addEventListener("click", () => {
  reading.starts.push(reading.from);
  turnLog(reading.next);
});
find("#log-end").addEventListener("click", () => {
  reading.starts = [];
  turnLog(Math.max(1, reading.total - LOG_PAGE / 2), reading.total);
});
find("#log-close").addEventListener("click", () => find("#whole-log").close());
