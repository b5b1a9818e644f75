// Play clips one at a time, and keep a long spectrogram in step with its player.

import {defineActions, isShortcut, showToast} from "./commands.js";

const LEAD_FRACTION = 0.25; // of a strip's width, left of the time that it is scrolled to
const clipAudio = new Audio();
let playingClip = null;

function stopClip() {
  clipAudio.pause();
  playingClip?.classList.remove("playing");
  playingClip = null;
}

function animateClip(clip) {
  if (clip !== playingClip) return;
  clip.style.setProperty("--playhead", `${(100 * clipAudio.currentTime) / clip.dataset.span}%`);
  requestAnimationFrame(() => animateClip(clip));
}

function toggleClip(button) {
  const clip = button.closest(".clip");
  const wasPlaying = clip === playingClip;
  stopClip();
  if (wasPlaying) return;
  playingClip = clip;
  clip.classList.add("playing");
  clipAudio.src = button.dataset.audio;
  clipAudio.play().catch(error => {
    if (error.name === "AbortError") return; // another clip was chosen meanwhile
    stopClip();
    showToast("This audio cannot be played.", {isError: true});
  });
  animateClip(clip);
}

/** Return the page's strip with its player, or null. */
export function findStrip() {
  const strip = document.querySelector(".strip");
  return strip && {strip, audio: document.querySelector("main audio"), pxPerS: Number(strip.dataset.pxPerS)};
}

/** Return the time within the strip at which a pointer event happened. */
export function getStripTime(event) {
  const {strip, pxPerS} = findStrip();
  return (event.clientX - strip.querySelector("svg").getBoundingClientRect().left) / pxPerS;
}

function startStrip({strip, audio, pxPerS}) {
  function followPlayer() {
    const x = audio.currentTime * pxPerS;
    strip.querySelector(".playhead").setAttribute("transform", `translate(${x})`);
    const isVisible = x >= strip.scrollLeft && x < strip.scrollLeft + 0.95 * strip.clientWidth;
    if (!isVisible) strip.scrollLeft = x - LEAD_FRACTION * strip.clientWidth;
  }
  function animatePlayer() {
    followPlayer();
    if (!audio.paused) requestAnimationFrame(animatePlayer);
  }
  audio.currentTime = strip.dataset.at;
  audio.onplay = animatePlayer;
  audio.onseeking = followPlayer;
  followPlayer();
  if (strip.querySelector(".onsets")) return; // where a click marks a song
  strip.querySelector("svg").onclick = event => {
    if (event.target.closest("a")) return;
    audio.currentTime = getStripTime(event);
    audio.play().catch(() => {}); // the player shows its own errors
  };
}

clipAudio.onended = stopClip;
defineActions({play: toggleClip});

document.addEventListener("pagestart", () => {
  stopClip();
  if (findStrip()) startStrip(findStrip());
});

document.addEventListener("keydown", event => {
  const audio = findStrip()?.audio;
  if (!(audio && event.key === " " && isShortcut(event))) return;
  event.preventDefault();
  if (audio.paused) audio.play().catch(() => {});
  else audio.pause();
});
