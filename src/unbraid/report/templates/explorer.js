"use strict";
// Whatever comes from the data is set as text, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const atlas = document.getElementById("atlas");
const byId = (id) => document.getElementById(id);

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function sample(number) {
  let element;
  if (data.atlas) {
    const { across, width, height } = data.atlas;
    element = make("canvas", { width, height });
    const left = (number % across) * width, top = Math.floor(number / across) * height;
    element.getContext("2d").drawImage(atlas, left, top, width, height, 0, 0, width, height);
  } else if (data.columns) {
    const pairs = data.columns.flatMap((name, place) => [
      make("dt", { title: name }, name), make("dd", {}, data.items[number][place] || "–"),
    ]);
    element = make("dl", {}, ...pairs);
  } else {
    element = make("q", {}, data.items[number]);
  }
  element.className = "sample";
  element.dataset.item = number;
  return element;
}

const figure = (caption, number, className = "") =>
  make("figure", { className }, make("figcaption", {}, caption), sample(number));

function nameOf(place) {
  const text = data.atlas || data.columns ? "" : data.items[data.given[place]];
  const start = text ? `“${[...text].slice(0, 16).join("")}…”` : `Sample ${place + 1}`;
  return data.names[place] ? `${start} (class ${data.names[place]})` : start;
}

function picker(holder, labels, first, onPick) {
  const buttons = labels.map((parts, place) =>
    make("button", { type: "button", onclick: () => pick(place) }, ...parts));
  function pick(place) {
    buttons.forEach((button, other) => button.setAttribute("aria-pressed", other === place));
    onPick(place);
  }
  holder.replaceChildren(...buttons);
  pick(first);
  return buttons;
}

function samplePicker(holder, first, onPick) {
  const labels = data.given.map((item, place) =>
    data.atlas ? [sample(item)] : [nameOf(place)]);
  picker(holder, labels, first, onPick).forEach((button, place) => {
    button.title = nameOf(place);
    button.setAttribute("aria-label", nameOf(place));
  });
}

function slider(caption, frames) {
  const first = frames.length >> 1;
  const shown = make("div", {}, sample(frames[first]));
  const input = make("input", { type: "range", min: 0, max: frames.length - 1, value: first });
  input.setAttribute("aria-label", caption);
  input.oninput = () => shown.replaceChildren(sample(frames[input.value]));
  return make("figure", { className: "drawn" }, make("figcaption", {}, caption), input, shown);
}

function swaps() {
  const chosen = { content: 0, style: Math.max(0, data.given.length - 2) };
  const show = () => byId("swap").replaceChildren(
    figure("The content of", data.given[chosen.content]),
    figure("in the style of", data.given[chosen.style]),
    figure("gives", data.swaps[chosen.content][chosen.style], "drawn"));
  for (const side of ["content", "style"]) {
    samplePicker(byId(side), chosen[side], (place) => { chosen[side] = place; show(); });
  }
  if (!data.atlas) return;
  const places = [...data.given.keys()].filter((place) => data.given.length <= 10 || place % 2 === 0);
  const real = (place) => make("div", { className: "real" }, sample(data.given[place]));
  byId("grid").style.gridTemplateColumns = `repeat(${places.length + 1}, 1fr)`;
  byId("grid").append(make("div"), ...places.map(real), ...places.flatMap((row) =>
    [real(row), ...places.map((column) => sample(data.swaps[row][column]))]));
}

function paths() {
  const labels = data.paths.map((path) => data.atlas
    ? [sample(data.given[path.from]), "→", sample(data.given[path.to])]
    : [`${nameOf(path.from)} → ${nameOf(path.to)}`]);
  picker(byId("pairs"), labels, 0, (place) => {
    const path = data.paths[place];
    byId("path").replaceChildren(
      figure("From", data.given[path.from]), figure("To", data.given[path.to]),
      slider("Along content", path.content), slider("Along style", path.style));
  });
}

function copies() {
  samplePicker(byId("originals"), 0, (place) => byId("copy").replaceChildren(
    figure("Real", data.given[place]), figure("Decoded", data.copies[place], "drawn")));
}

const PALETTE = ["#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#9c755f", "#ff9da7",
  "#76b7b2", "#d4b020", "#8a8f98"];
const colour = (number) =>
  number < 0 ? "#8885" : PALETTE[number] || `hsl(${(number * 137.5) % 360} 60% 55%)`;

function svg(tag, attributes) {
  const element = document.createElementNS(byId("shape").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function maps() {
  const { planes, colourings, items } = data.map;
  const tip = byId("tip");
  const drawn = planes.map(([title, points]) => {
    const plane = svg("svg", { viewBox: "-25 -25 1050 1050", role: "img", "aria-label": title });
    const dots = points.map(([cx, cy]) => svg("circle", { cx, cy, r: 9, fill: PALETTE[0] }));
    const ring = svg("circle", { r: 0, class: "ring" });
    plane.append(...dots, ring);
    plane.onpointermove = plane.onpointerdown = (event) => point(event, plane, points);
    plane.onpointerleave = (event) => { if (event.pointerType === "mouse") tip.hidden = true; };
    byId("maps").append(make("figure", {}, make("figcaption", {}, title), plane));
    return { dots, ring, points };
  });

  function point(event, plane, points) {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(plane.getScreenCTM().inverse());
    const distances = points.map(([x, y]) => Math.hypot(x - at.x, y - at.y));
    const place = distances.indexOf(Math.min(...distances));
    for (const { ring, points: own } of drawn) {
      for (const [name, value] of [["cx", own[place][0]], ["cy", own[place][1]], ["r", 20]]) {
        ring.setAttribute(name, value);
      }
    }
    const facts = colourings.map(({ title, names, numbers }) =>
      make("div", {}, `${title}: ${names[numbers[place]] ?? "–"}`));
    tip.replaceChildren(...facts, ...(items ? [sample(items[place])] : []));
    tip.hidden = !tip.children.length;
    const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
    tip.style.left = `${Math.max(8, Math.min(event.pageX + 16, room))}px`;
    tip.style.top = `${event.pageY + 16}px`;
  }
  document.addEventListener("pointerdown", (event) => {
    if (!event.target.closest("svg")) tip.hidden = true;
  });

  if (!colourings.length) return;
  picker(byId("colouring"), colourings.map(({ title }) => [`Colour by ${title}`]), 0, (place) => {
    const { names, numbers } = colourings[place];
    for (const { dots } of drawn) dots.forEach((dot, n) => dot.setAttribute("fill", colour(numbers[n])));
    byId("legend").replaceChildren(...names.slice(0, 30).map((name, number) => {
      const mark = make("i");
      mark.style.background = colour(number);
      return make("span", {}, mark, name);
    }));
  });
}

window.addEventListener("load", () => {
  if (data.swaps) { swaps(); paths(); }
  if (data.copies) copies();
  for (const { name, frames } of data.dimensions || []) {
    byId("dimensions").append(slider(`Dimension ${name}`, frames));
  }
  maps();
});
