// Asks for one picture at a time from each source: a browser allows too few connections for a
// stream each. Labels and names only ever go into textContent.

const main = document.querySelector("main");
const notice = document.querySelector("#notice");
const template = document.querySelector("template").content.firstElementChild;
const tiles = new Map();

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text; // Keeps the user's selection.
}

function setStatus(tile, status) {
  tile.element.dataset.status = status;
  setText(tile.element.querySelector(".status"), status);
}

function show(source) {
  if (!tiles.has(source.number)) {
    tiles.set(source.number, { element: main.appendChild(template.cloneNode(true)), shown: 0 });
  }
  const tile = tiles.get(source.number);
  const part = (selector) => tile.element.querySelector(selector);
  const figures = [`${source.frames.toLocaleString()} frame${source.frames === 1 ? "" : "s"}`];
  if (source.speed && source.status !== "no video") {
    figures.unshift(`${source.speed.toFixed(1)} frames/s`);
  }
  if (source.dropped) figures.push(`${source.dropped.toLocaleString()} dropped`);
  setStatus(tile, source.status);
  setText(part("h2"), source.label);
  setText(part(".speed"), figures.join(" · "));
  part(".counts").replaceChildren(
    ...source.counts.map(([name, count]) =>
      Object.assign(document.createElement("li"), { textContent: `${count} ${name}` }),
    ),
  );

  const image = part("img");
  if (source.frames !== tile.shown && image.complete) {
    tile.shown = source.frames;
    image.onload = () => (image.hidden = false);
    image.alt = `The newest frame of ${source.label}`;
    image.src = `${source.number}.jpg?${source.frames}`;
  }
}

async function refresh() {
  try {
    const sources = await (await fetch("state")).json();
    for (const [number, tile] of tiles) {
      if (!sources.some((source) => source.number === number)) {
        tile.element.remove();
        tiles.delete(number);
      }
    }
    sources.forEach(show);
    setText(notice, sources.length ? "" : "Waiting for the first frame…");
    setTimeout(refresh, document.hidden ? 2000 : 50);
  } catch {
    setText(notice, "Detection has stopped, or cannot be reached.");
    tiles.forEach((tile) => setStatus(tile, "stopped"));
    setTimeout(refresh, 1000);
  }
}

refresh();
