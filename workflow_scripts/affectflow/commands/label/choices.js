// Answering with one button per class or scale point. A shortcut may have several characters.
const choiceButtons = [...document.querySelectorAll("#choices button")];
// How long a clip stays on screen after an ambiguous shortcut, such as 1 on a scale of 0 to 10.
const NEXT_DIGIT_TIMEOUT_MS = 1000;
// After this interval, a character no longer extends the shortcut that answered the previous clip.
const SHORTCUT_EXPIRY_MS = 2500;
// Two keys that are down together within this interval were hit by one finger.
const KEY_OVERLAP_MS = 100;
// The shortcut that last answered a clip, as `{text, index, timeStamp}`.
let lastShortcut = null;
// Typed text that is no shortcut by itself, such as "-" or "3.".
let typedPrefix = "";
let advanceTimer = null;
// Whether no key has been released since `lastShortcut`.
let isKeyHeld = false;

const findChoice = (text) => choiceButtons.find((button) => button.dataset.key === text);

// The characters that extend `text` towards a longer shortcut.
function listContinuations(text) {
  const keys = choiceButtons.map((button) => button.dataset.key);
  return keys.filter((key) => key !== text && key.startsWith(text)).map((key) => key[text.length]);
}

function answerByShortcut(text, event) {
  const index = clipIndex;
  answerInput.reset();
  if (!recordAnswer(study.values[findChoice(text).value])) return;
  // If the next character could answer the next clip too, that clip must not have started.
  if (listContinuations(text).some(findChoice)) {
    showMessage(`${text}: type another digit, or press Enter.`);
    advanceTimer = setTimeout(advanceAfterAnswer, NEXT_DIGIT_TIMEOUT_MS);
  } else {
    advanceAfterAnswer();
  }
  lastShortcut = { text, index, timeStamp: event.timeStamp };
  isKeyHeld = true;
}

function handleCharacter(character, event) {
  const previous = event.timeStamp - lastShortcut?.timeStamp < SHORTCUT_EXPIRY_MS ? lastShortcut : null;
  const canExtend = previous && (previous.index === clipIndex || !findChoice(character));
  if (canExtend && findChoice(previous.text + character)) {
    if (previous.index !== clipIndex) showClip(previous.index);
    return answerByShortcut(previous.text + character, event);
  }
  if (previous && study.scale && ".,".includes(character)) {
    showClip(previous.index);
    recordAnswer(null);
    typedPrefix = previous.text + character;
    return showWarning("Not recorded: give a whole number.");
  }
  if (!getCurrentClip()) return;
  if (previous && isKeyHeld && event.timeStamp - previous.timeStamp < KEY_OVERLAP_MS) {
    return showWarning(`Two keys at once: ${character} was ignored. Check clip ${previous.index + 1}.`);
  }
  const text = typedPrefix + character;
  if (findChoice(text)) return answerByShortcut(text, event);
  typedPrefix = listContinuations(text).length ? text : "";
  if (typedPrefix) showMessage(`${text}…`);
  else showWarning(`Not recorded: ${text} is not one of the answers.`);
}

const answerInput = {
  isValid: () => true,

  reset() {
    clearTimeout(advanceTimer);
    advanceTimer = lastShortcut = null;
    typedPrefix = "";
  },

  handleKey(event) {
    if (event.key === "Enter" && advanceTimer) {
      event.preventDefault();
      advanceAfterAnswer();
    } else if (event.key.length === 1 && event.key !== " ") {
      handleCharacter(event.key.toLowerCase().replace("\u2212", "-"), event);
    }
  },
};

document.onkeyup = () => (isKeyHeld = false);
for (const button of choiceButtons) {
  button.onclick = () => recordAnswer(study.values[button.value]) && advanceAfterAnswer();
}
