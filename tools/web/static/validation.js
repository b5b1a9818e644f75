// Draw a validation sample, label its clips, and mark the songs in its minutes.

import {appendSvg, clamp} from "../figures/figure.js";
import {defineActions, postJson, runExclusively} from "./commands.js";
import {navigateTo} from "./navigation.js";
import {findStrip, getStripTime} from "./player.js";

const HIT_RADIUS_S = 0.15; // within which a click removes a mark
let onsetsS = [];

function submitAndContinue(url, body) {
  runExclusively(async () => navigateTo((await postJson(url, body)).location));
}

function drawOnsets() {
  const group = document.querySelector(".onsets");
  group.replaceChildren();
  for (const onsetS of onsetsS)
    appendSvg(group, "path", {d: `M${onsetS * findStrip().pxPerS} 256V1l14 8l-14 8`});
  const songs = onsetsS.length === 1 ? "1 song" : `${onsetsS.length || "no"} songs`;
  document.getElementById("onset-count").textContent = `Save with ${songs}`;
}

function toggleOnset(timeS) {
  const index = onsetsS.findIndex(onsetS => Math.abs(onsetS - timeS) < HIT_RADIUS_S);
  if (index < 0) onsetsS.push(Number(clamp(timeS, 0, 60).toFixed(2)));
  else onsetsS.splice(index, 1);
  drawOnsets();
}

document.addEventListener("pagestart", () => {
  const section = document.getElementById("minute-label");
  if (!section) return;
  onsetsS = JSON.parse(section.dataset.onsets);
  section.querySelector(".tiles > svg").onclick = event => toggleOnset(getStripTime(event));
  drawOnsets();
});

document.addEventListener("submit", event => {
  const form = event.target;
  if (!form.matches("#new-sample, #song-label")) return;
  event.preventDefault();
  const {site, songs, minutes, theme} = Object.fromEntries(new FormData(form));
  if (form.id === "song-label") submitAndContinue(location.href, {is_bird: true, theme});
  else submitAndContinue("/validation", {site, songs: Number(songs), minutes: Number(minutes)});
});

defineActions({
  "label-song": ({dataset}) =>
    submitAndContinue(location.href, {is_bird: dataset.answer === "yes", theme: dataset.value}),
  "mark-playhead": () => toggleOnset(findStrip().audio.currentTime),
  "save-minute": () => submitAndContinue(location.href, {onsets_s: onsetsS}),
});
