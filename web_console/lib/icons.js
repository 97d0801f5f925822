const PATHS = {
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M5.5 5.5h8v8h-8zM2.5 10.5v-8h8",
  edit: "M3 13l.7-3L11 2.7 13.3 5 6 12.3zM9.5 4.2l2.3 2.3",
  again: "M13 8a5 5 0 1 1-1.7-3.75M12 1.75V4.75H9",
  fork: "M8 14V9M8 9L4 5.5V2M8 9l4-3.5V2",
  archive: "M2 3h12v3H2zM3 6v7h10V6M6.5 8.75h3",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  attach: "M12.5 7.5L8 12a3 3 0 0 1-4.25-4.25l5-5a2 2 0 0 1 2.85 2.85l-5 5a1 1 0 0 1-1.4-1.4L9.5 4.9",
  send: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
  stop: "M4.5 4.5h7v7h-7z",
  tool: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  theme: "M13.5 9.6A5.8 5.8 0 1 1 6.4 2.5a4.9 4.9 0 0 0 7.1 7.1z",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
  inbox: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.75h3l1-1.75H14",
  agent: "M3 5h10v8H3zM8 5V2.5M6 8.25v1.25M10 8.25v1.25",
  chart: "M3.5 13.5v-5M8 13.5v-11M12.5 13.5v-8",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.75V8l2.25 1.5",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  filter: "M2.5 4h11M4.5 8h7M6.5 12h3",
  inspect: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.3 10.3L14 14",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8 6 12.5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
