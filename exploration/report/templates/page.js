const axis = {gridcolor: "#edf0f3", zerolinecolor: "#9aa5b1", automargin: true, fixedrange: true, title: {standoff: 8}};
const template = {
  layout: {
    font: {family: getComputedStyle(document.body).fontFamily, size: 12, color: "#52606d"},
    margin: {l: 8, r: 12, t: 8, b: 8},
    legend: {orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal"},
    showlegend: true,
    xaxis: {...axis, showgrid: false},
    yaxis: axis,
  },
};
for (const chart of document.querySelectorAll(".chart")) {
  const {data, layout} = JSON.parse(chart.dataset.figure);
  Plotly.newPlot(chart, data, {...layout, template}, {displayModeBar: false, responsive: true});
}
