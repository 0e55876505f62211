// Draws each element that has a data-figure once it nears the screen, so that a long page opens at once.
"use strict";

const plots = (() => {
  const LEGEND_PX = 40;
  // A page is not told the paper's width before it is printed. This fits A4 and Letter with wide margins.
  const PAPER_PX = 600;
  let printing = false;

  function draw(element) {
    const { data, layout } = JSON.parse(element.dataset.figure);
    const style = getComputedStyle(element);
    const colour = (name) => style.getPropertyValue(name).trim();
    for (const axis of [layout.xaxis, layout.yaxis]) {
      // Dragging a finger over a plot should scroll the page.
      const fixedrange = matchMedia("(pointer: coarse)").matches;
      Object.assign(axis, { gridcolor: colour("--line"), linecolor: colour("--line"), fixedrange });
    }
    Object.assign(layout, {
      font: { family: style.fontFamily, size: 12, color: colour("--quiet") },
      paper_bgcolor: colour("--card"),
      plot_bgcolor: colour("--card"),
      margin: { l: 8, r: 8, t: 8, b: 8 },
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
      hoverlabel: { namelength: 40 },
      // Keeps the reader's zoom when the figure is drawn again.
      uirevision: "kept",
      ...(printing ? { width: PAPER_PX, height: 270, autosize: false } : { autosize: true }),
    });
    // Drawn afresh for paper, since an update would keep the margins that the screen needed.
    Plotly[printing ? "newPlot" : "react"](element, data, layout, { displayModeBar: false, responsive: true, showTips: false });
    if (!printing) makeRoomForLegend(element);
  }

  // On a narrow screen a legend runs to many lines, and would leave little height for the plot itself.
  function makeRoomForLegend(element) {
    const extra = (element.querySelector(".legend .scrollbox")?.getBBox().height ?? 0) - LEGEND_PX;
    if (extra <= 0 && !element.style.height) return;
    element.style.height = "";
    if (extra > 0) element.style.height = `${element.offsetHeight + extra}px`;
    Plotly.relayout(element, { autosize: true });
  }

  const nearing = new IntersectionObserver(
    (entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        nearing.unobserve(target);
        draw(target);
      }
    },
    { rootMargin: "1200px" },
  );
  const show = (element) => nearing.observe(element);
  const all = () => document.querySelectorAll("[data-figure]");

  all().forEach(show);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => all().forEach(show));
  addEventListener("beforeprint", () => {
    const folded = document.querySelectorAll("details:not([open])");
    folded.forEach((section) => (section.open = true));
    const restore = () => {
      printing = false;
      folded.forEach((section) => (section.open = false));
      all().forEach(show);
    };
    addEventListener("afterprint", restore, { once: true });
    printing = true;
    all().forEach(draw);
  });
  return { show };
})();
