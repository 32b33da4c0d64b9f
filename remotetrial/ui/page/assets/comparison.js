// Several runs: their common ranking, how soon each found its best, and the one to show in full.

let together = JSON.parse(find("#compared").textContent);

// Takes the first run's data and logs. Gives those of the run that the address names, and its place.
function chosenRun(first) {
  if (!together) return [...first, 0];
  const runs = [first, ...together.others];
  const at = Math.max(
    0,
    runs.findIndex(([data]) => data.run.id === choice.run),
  );
  const select = find("#comparison select");
  for (const [{ run: each }] of runs) {
    select.add(new Option(each.name ? `${each.id} (${each.name})` : each.id, each.id));
  }
  select.selectedIndex = at;
  select.addEventListener("change", () => {
    const kept = choice.query ? { filter: choice.query } : {};
    location.hash = new URLSearchParams({ run: select.value, ...kept });
  });
  return [...runs[at], at];
}

function showComparison() {
  const node = card("#comparison", together, together?.notes.join(" "));
  if (!node) return;
  const rows = together.table.map((cells, at) =>
    element("tr", {}, ...cells.map((text) => element(at ? "td" : "th", {}, text))),
  );
  fill(find("#comparison table"), rows);
  const labels = new Map([...find("#comparison select").options].map((o) => [o.value, o.text]));
  node.hidden = !together.records.some(([, records]) => records.length);
  if (node.hidden) return;
  whenSeen(node, () => {
    const traces = together.records.map(([id, records], at) => ({
      name: literal(clip(labels.get(id) ?? id, 40)),
      type: "scatter",
      mode: "lines+markers",
      hoverinfo: "x+y",
      x: records.map(([points]) => points),
      y: records.map(([, value]) => value),
      line: { shape: "hv", color: series(at), width: 2 },
      marker: { size: 5 },
    }));
    plot(node, traces, {
      showlegend: true,
      legend: { orientation: "h", y: 1, yanchor: "bottom" },
      xaxis: axis({ showgrid: false, title: axisTitle("points finished") }),
      yaxis: axis({ title: axisTitle("best so far") }),
    });
  });
}
