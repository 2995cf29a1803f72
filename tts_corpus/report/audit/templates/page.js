"use strict";
const byId = (id) => document.getElementById(id);
const clips = [...byId("clips").children];
const box = (clip) => clip.querySelector("input");
const shown = () => [...byId("clips").children].filter((clip) => !clip.hidden);
const ticked = () => clips.filter((clip) => box(clip).checked);
const storageKey = `tts-corpus audit ${document.body.dataset.corpus}`;

// Ticks outlive a reload, unless the browser denies local files their storage.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function update() {
  byId("status").textContent = `${shown().length} shown, ${ticked().length} ticked`;
  byId("all").textContent = shown().every((clip) => box(clip).checked) ? "Untick all shown" : "Tick all shown";
  withStorage((storage) => storage.setItem(storageKey, JSON.stringify(ticked().map((clip) => clip.dataset.id))));
}

function filter() {
  const check = byId("check").value;
  const wanted = byId("search").value.trim().toLowerCase();
  for (const clip of clips) {
    const matches = clip.firstElementChild.textContent.toLowerCase().includes(wanted);
    clip.hidden = !matches || (check !== "" && !clip.dataset.checks.split(" ").includes(check));
  }
  update();
}

function sort() {
  const key = byId("sort").value;
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const orders = { rank: () => 0, seconds: (a, b) => b.dataset.seconds - a.dataset.seconds };
  byId("clips").append(...[...clips].sort(orders[key] ?? ((a, b) => compare(a.dataset[key], b.dataset[key]))));
}

function save() {
  // An id that holds a tab is only recognised on a line of its own.
  const line = (id, reason) => (id.includes("\t") ? `${id}\n` : `${id}\t${reason.replace(/\s+/g, " ")}\n`);
  const reasons = (clip) => [...clip.querySelectorAll(".reason span")].map((span) => span.textContent).join(" ");
  const lines = [
    ...[...byId("excluded").children].map((earlier) => line(earlier.value, earlier.textContent)),
    ...ticked().map((clip) => line(clip.dataset.id, `${clip.dataset.checks}: ${reasons(clip)}`)),
  ];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "text/plain" }));
  link.download = "exclude.txt";
  link.click();
}

let current = null;
function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, #search")) return;
  const step = { j: 1, k: -1 }[event.key];
  const audio = current?.querySelector("audio");
  if (step) {
    shown()[Math.max(0, shown().indexOf(current) + step)]?.focus();
  } else if (event.key === "x" && current && !current.hidden) {
    box(current).click();
  } else if (event.key === "p" && audio) {
    audio.paused ? audio.play() : audio.pause();
  }
}

const remembered = new Set(withStorage((storage) => JSON.parse(storage.getItem(storageKey))));
for (const clip of clips) {
  box(clip).checked = remembered.has(clip.dataset.id);
  clip.addEventListener("focusin", () => (current = clip));
  const audio = clip.querySelector("audio");
  if (!audio) continue;
  const picture = clip.querySelector(".picture");
  const follow = () => {
    picture.querySelector("s").style.left = `${(100 * audio.currentTime) / audio.duration}%`;
    if (!audio.paused) requestAnimationFrame(follow);
  };
  audio.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    follow();
  });
  picture.addEventListener("click", async (event) => {
    const { left, width } = picture.getBoundingClientRect();
    await audio.play();
    audio.currentTime = ((event.clientX - left) / width) * audio.duration;
  });
}
byId("all").addEventListener("click", () => {
  const tick = !shown().every((clip) => box(clip).checked);
  for (const clip of shown()) box(clip).checked = tick;
  update();
});
byId("clips").addEventListener("change", update);
byId("check").addEventListener("change", filter);
byId("search").addEventListener("input", filter);
byId("sort").addEventListener("change", sort);
byId("save").addEventListener("click", save);
document.addEventListener("keydown", press);
filter();
