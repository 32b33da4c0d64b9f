// Learning curves: what trials reported on their way.

const curveOf = (curves, metric) => curves?.find(([name]) => name === metric);

function showCurves(view) {
  const trials = view.shown.filter((trial) => curveOf(trial.curves, view.metric)?.[1].length > 1);
  const running = trials.filter((trial) => trial.state === "running").slice(0, 100);
  const drawn = [
    ...running,
    ...sample(
      trials.filter((trial) => trial.state !== "running"),
      view,
      150,
    ),
  ];
  const begun = view.shown.filter((trial) => trial.started != null);
  const whole = drawn.length === trials.length && begun.every((trial) => trial.curves);
  const dashes = running.length ? " Dashed ones are running." : "";
  const values = drawn.flatMap((trial) =>
    choice.log ? curveOf(trial.curves, view.metric)[2] : [],
  );
  const note =
    `Each trial's ${view.metric ?? view.valueName} by step.${dashes}` +
    (whole ? "" : sampleNote(drawn, begun)) +
    logNote(view, values);
  const node = card("#curves", drawn.length, note);
  if (!node) return;
  whenSeen(node, () => {
    const traces = lines(drawn, view, (trial) => {
      const [, steps, values] = curveOf(trial.curves, view.metric);
      const title = `<b>Trial ${trial.number}</b> ${trial.state}<br>`;
      return steps.map((step, at) => [
        step,
        values[at],
        `${title}${short(values[at], 6)} at step ${step}`,
      ]);
    });
    plot(node, traces, { xaxis: axis({ showgrid: false }), yaxis: scoreAxis() });
  });
}
