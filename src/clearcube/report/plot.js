// What every chart has in common.
const GREY = "#7b8594", BLUE = "#1463c2", AMBER = "#c77700", RED = "#b3261e", PINK = "#ff2fb3";
const DIVERGING = [[0, "rgb(33,102,172)"], [0.5, "rgb(255,255,255)"], [1, "rgb(178,24,43)"]];
// On a touch screen, a drag must scroll the page.
const TOUCH = matchMedia("(pointer: coarse)").matches;

// Plotly reads tags in its texts, and units come from the user's file.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const axis = (text, more) => ({ title: { text: literal(text), standoff: 6 }, automargin: true, zeroline: false, exponentformat: "e", minexponent: 5, ...more });

// `absent` is said in place of a chart that has nothing to show.
function plot(id, title, traces, { absent, height = 300, buttons = ["resetScale2d"], ...layout }) {
  const element = byId(id), width = element.parentNode.clientWidth;
  element.style.setProperty("--drawn", width);
  element.parentNode.ariaLabel = absent ? `${title}: ${absent}` : title;
  const instead = absent && {
    xaxis: { visible: false },
    yaxis: { visible: false },
    shapes: [],
    annotations: [{ text: absent, xref: "paper", yref: "paper", showarrow: false }],
  };
  return Plotly.react(element, absent ? [] : traces, {
    title: { text: literal(title), x: 0, xref: "container", y: 1 - 20 / height, font: { size: 14, weight: 600 } },
    width,
    height,
    margin: { l: 48, r: 8, t: 56, b: 40 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c2430" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    modebar: { color: GREY, activecolor: BLUE, bgcolor: "rgba(255,255,255,0.9)" },
    hovermode: "x unified",
    dragmode: TOUCH ? false : "zoom",
    uirevision: absent ?? id,
    ...layout,
    ...instead,
  }, {
    displaylogo: false,
    displayModeBar: true,
    showTips: false,
    doubleClick: buttons.includes("resetScale2d") && "autosize",
    modeBarButtons: [["toImage", ...(TOUCH ? [] : buttons)]],
    toImageButtonOptions: { filename: title.replace(/[^\w.]+/g, "_"), scale: 3 },
  });
}
