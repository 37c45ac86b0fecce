// Navigation, playback and export. `answerInput` is defined by choices.js or by slider.js.
const getElement = (id) => document.getElementById(id);
const player = getElement("player");
// The signed-in rater's AnswerStore, or null on the sign-in screen.
let store = null;
// The index `study.clips.length` is the final screen.
let clipIndex = 0;
// The current clip's answer as this tab displays it. Another tab may have changed the stored one.
let displayedValue = null;

const getCurrentClip = () => study.clips[clipIndex];
const getResumeIndex = () => study.clips.findLastIndex(({ item }) => store.getValue(item) !== null) + 1;
// Autoplay may be blocked, in which case the rater uses the Play button.
const startPlayback = () => player.play().catch(() => {});

function showMessage(text, { isWarning = false } = {}) {
  getElement("message").textContent = text;
  getElement("message").classList.toggle("rejected", isWarning);
}

const showWarning = (text) => showMessage(text, { isWarning: true });

function showClip(index) {
  clipIndex = Math.min(Math.max(index, 0), study.clips.length);
  const clip = getCurrentClip();
  store.reload();
  displayedValue = clip ? store.getValue(clip.item) : null;
  document.activeElement.blur();
  player.pause();
  guardAgainstDoubleClick();
  showMessage("");
  render();
  answerInput.reset();
  if (!clip) return getElement("save").focus();
  const bytes = Uint8Array.from(atob(clip.media), (character) => character.charCodeAt(0));
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(new Blob([bytes], { type: clip.type }));
  player.className = clip.type.startsWith("video") ? "" : "audio-only";
  getElement("duration").textContent = `${clip.seconds.toFixed(1)} s`;
  getElement("position").value = 0;
  getElement("unplayable").hidden = true;
  startPlayback();
}

function render() {
  const clip = getCurrentClip();
  const clipCount = study.clips.length;
  const { answerCount } = store;
  getElement("item").hidden = !clip;
  getElement("end").hidden = Boolean(clip);
  getElement("clip-number").textContent = clip ? `Clip ${clipIndex + 1} of ${clipCount}` : "The end";
  getElement("count").textContent = `${answerCount} answered`;
  getElement("progress").value = answerCount;
  getElement("summary").textContent = `You have answered ${answerCount} of ${clipCount} clips.`;
  getElement("unanswered").hidden = answerCount === clipCount;
  getElement("back").disabled = clipIndex === 0;
  getElement("clear").disabled = displayedValue === null && answerInput.isValid();
  getElement("next").disabled = !clip;
  getElement("next-label").textContent = displayedValue === null ? "Skip" : "Next";
  getElement("save").className = clip ? "" : "main";
  getElement("save").disabled = !answerCount && !store.exportedUntil;
  const isDownloadCurrent = store.exportedUntil > 0 && store.isExported;
  const pendingStatus = getElement("save").disabled ? "" : "Some answers are in no file yet.";
  getElement("export-status").textContent = isDownloadCurrent
    ? `Check that your downloads have ${store.fileName}`
    : pendingStatus;
  getElement("export-fallback").hidden = !isDownloadCurrent;
  getElement("csv").value = isDownloadCurrent ? store.formatCsv() : "";
  getElement("no-storage").hidden = store.isPersisted;
  for (const button of document.querySelectorAll("#choices button")) {
    button.ariaPressed = study.values[button.value] === displayedValue;
  }
}

// Stores `value` for the current clip. Returns false, and stores nothing, if that would overwrite
// an answer from another tab that this tab has not displayed.
function recordAnswer(value) {
  const { item } = getCurrentClip();
  store.reload();
  if (![displayedValue, value, null].includes(store.getValue(item))) {
    const clipNumber = clipIndex + 1;
    showClip(getResumeIndex());
    showWarning(`Not recorded: you answered clip ${clipNumber} in another tab.`);
    return false;
  }
  store.setValue(item, value);
  displayedValue = value;
  render();
  return true;
}

function advanceAfterAnswer() {
  const confirmation = `Clip ${clipIndex + 1}: ${displayedValue}`;
  showClip(clipIndex + 1);
  showMessage(confirmation);
}

// Wraps the handler of a control that leaves or exports the clip, which invalid input must block.
const requireValidInput = (handler) => () => (answerInput.isValid() ? handler() : answerInput.reportError());

getElement("back").onclick = requireValidInput(() => showClip(clipIndex - 1));
getElement("next").onclick = requireValidInput(() => showClip(clipIndex + 1));
getElement("sign-out").onclick = requireValidInput(showSignIn);
getElement("unanswered").onclick = () => {
  showClip(study.clips.findIndex(({ item }) => store.getValue(item) === null));
};
getElement("save").onclick = requireValidInput(() => {
  store.requestDownload();
  // While the button has the focus, Space would download again instead of playing.
  getElement("save").blur();
  render();
});
getElement("clear").onclick = () => {
  if (!recordAnswer(null)) return;
  getElement("clear").blur();
  showMessage("");
  answerInput.reset();
  render();
};
getElement("csv").onfocus = () => getElement("csv").select();
// A clicked button does not take the focus, so that Space still plays.
getElement("work").onmousedown = (event) => {
  if (event.target.closest("button")) event.preventDefault();
};

document.onkeydown = (event) => {
  if (!store || event.ctrlKey || event.metaKey || event.altKey || event.target.id === "csv") return;
  const buttonId = {
    " ": event.target.matches("button, summary") ? null : "play",
    ArrowLeft: "back",
    ArrowRight: "next",
    Delete: "clear",
    Backspace: study.values.length ? "clear" : null,
  }[event.key];
  // Auto-repeat may navigate and edit, but must not answer, download or toggle playback.
  if (event.repeat && (event.key.length === 1 || event.key === "Enter")) return event.preventDefault();
  if (!buttonId) return answerInput.handleKey(event);
  event.preventDefault();
  if (buttonId !== "play" || getCurrentClip()) getElement(buttonId).click();
};

getElement("play").onclick = player.onclick = () => (player.paused ? startPlayback() : player.pause());
player.onplay = player.onpause = player.onemptied = () => {
  getElement("play-label").textContent = player.paused ? "Play" : "Pause";
};
player.ontimeupdate = () => (getElement("position").value = player.currentTime / player.duration || 0);
player.onerror = () => (getElement("unplayable").hidden = false);
getElement("position").oninput = ({ target }) => (player.currentTime = target.value * player.duration || 0);

window.onstorage = () => {
  if (!store) return;
  store.reload();
  render();
};
// A requested download may have failed, so it does not make unpersisted answers safe.
window.onbeforeunload = (event) => {
  const isAtRisk = ({ isPersisted, answerCount }) => !isPersisted && answerCount > 0;
  if ([...openStores.values()].some(isAtRisk) || !answerInput.isValid()) event.preventDefault();
};
