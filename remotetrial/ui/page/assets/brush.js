// Dragging up or down on a chart with a mouse. plotly.js's own selection widens a straight drag
// to the whole chart, and so loses where it was made.

const LEAST_DRAG = 6;

// `take` gets the drag's x and its two y, in the units of the axes, whose ranges are fixed.
function brush(node, take) {
  node.onpointerdown = (down) => {
    node.brushed = false;
    if (down.pointerType === "touch" || down.button || !down.target.matches(".nsewdrag")) return;
    const area = down.target.getBoundingClientRect();
    const { xaxis, yaxis } = node.layout;
    const along = ({ range: [from, to] }, share) => from + share * (to - from);
    const y = (event) => along(yaxis, (area.bottom - event.clientY) / area.height);
    const mark = element("div", { class: "brush" });
    const listening = new AbortController();
    const on = (name, act) => addEventListener(name, act, { signal: listening.signal });
    const end = () => {
      listening.abort();
      mark.remove();
    };
    on("pointermove", ({ clientY }) => {
      mark.style.left = `${down.clientX}px`;
      mark.style.top = `${Math.min(down.clientY, clientY)}px`;
      mark.style.height = `${Math.abs(down.clientY - clientY)}px`;
      document.body.append(mark);
    });
    on("pointercancel", end);
    on("pointerup", (up) => {
      end();
      node.brushed = Math.abs(up.clientY - down.clientY) >= LEAST_DRAG;
      const x = along(xaxis, (down.clientX - area.left) / area.width);
      if (node.brushed) take(x, [y(down), y(up)]);
    });
  };
}
