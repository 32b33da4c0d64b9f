// A report of several runs: their common ranking, and the choice of the one to show in full.

// Takes the first run's data and logs, and gives those of the run that the address names.
function chosenRun(first) {
  const compared = JSON.parse(find("#compared").textContent);
  if (!compared) return first;
  const runs = [first, ...compared.others];
  const chosen = runs.find(([data]) => `#${data.run.id}` === location.hash) ?? first;
  find("#comparison").hidden = false;
  find("#comparison .note").textContent = compared.notes.join(" ");
  compared.table.forEach((cells, at) => {
    const row = find("#comparison table").insertRow();
    for (const text of cells) {
      row.appendChild(document.createElement(at ? "td" : "th")).textContent = text;
    }
  });
  const select = find("#comparison select");
  for (const [{ run: each }] of runs) {
    select.add(new Option(each.name ? `${each.id} (${each.name})` : each.id, each.id));
  }
  select.value = chosen[0].run.id;
  select.addEventListener("change", () => (location.hash = select.value));
  addEventListener("hashchange", () => location.reload());
  return chosen;
}
