// Answering with a slider and a text field. Each valid edit is stored at once, so the rating on
// screen is the stored one however the rater leaves the clip.
const slider = getElement("slider");
const ratingField = getElement("number");
const [minRating, maxRating] = study.scale;
const ARROW_KEY_STEPS = 5;
// The answer before the current edit. Invalid text restores it, so "500" does not store its prefix.
let valueBeforeEdit = null;
// The field's text when a touch on the slider began, or null while there is no touch.
let textBeforeTouch = null;

// Returns NaN unless the field holds a number within the scale.
function parseRating() {
  const text = ratingField.value.normalize("NFKC").trim().replace(",", ".").replace("\u2212", "-");
  const rating = /^[+-]?(\d+\.?\d*|\.\d+)$/.test(text) ? Number(text) : NaN;
  return rating >= minRating && rating <= maxRating ? rating : NaN;
}

// Without a rating the thumb is hidden, so that its position suggests none.
function renderSlider() {
  const rating = parseRating();
  slider.classList.toggle("unset", Number.isNaN(rating));
  if (!Number.isNaN(rating)) slider.value = rating;
}

// Returns whether the answer was stored.
function recordRating() {
  const rating = parseRating();
  const fallback = ratingField.value.trim() ? valueBeforeEdit : null;
  renderSlider();
  showMessage("");
  return recordAnswer(Number.isNaN(rating) ? fallback : String(rating));
}

const endEdit = () => (valueBeforeEdit = displayedValue);

function setRating(rating) {
  const rounded = Number((Math.round(rating / study.step) * study.step).toPrecision(12));
  ratingField.value = Math.min(Math.max(rounded, minRating), maxRating);
  recordRating();
  endEdit();
}

const answerInput = {
  isValid: () => !ratingField.value.trim() || !Number.isNaN(parseRating()),

  reportError() {
    showWarning(`Not recorded: give a number from ${minRating} to ${maxRating}.`);
    ratingField.select();
  },

  reset() {
    endEdit();
    ratingField.value = displayedValue ?? "";
    renderSlider();
    // On a phone, the virtual keyboard would cover the clip.
    if (matchMedia("(hover: hover)").matches) ratingField.select();
  },

  handleKey(event) {
    if (!getCurrentClip()) return;
    const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (direction) {
      event.preventDefault();
      const rating = Number.isNaN(parseRating()) ? (minRating + maxRating) / 2 : parseRating();
      setRating(rating + direction * ARROW_KEY_STEPS * study.step);
    } else if (event.key === "Enter" && !event.target.matches("button, summary")) {
      event.preventDefault();
      getElement("rating").requestSubmit();
    } else if (event.target !== ratingField && /^(\S|Backspace)$/.test(event.key)) {
      // The key's default action then edits the field.
      ratingField.focus();
      ratingField.select();
    }
  },
};

ratingField.oninput = recordRating;
ratingField.onblur = endEdit;
// A click on the hidden thumb fires no input event.
slider.oninput = slider.onclick = () => (isRepeatedPress ? renderSlider() : setRating(slider.value));
// A touch moves the thumb at once, and is cancelled if it turns out to scroll the page.
slider.onpointerdown = (event) => (textBeforeTouch = event.pointerType === "touch" ? ratingField.value : null);
slider.onpointercancel = () => {
  if (textBeforeTouch === null) return;
  ratingField.value = textBeforeTouch;
  recordRating();
};
getElement("rating").onsubmit = (event) => {
  event.preventDefault();
  if (Number.isNaN(parseRating())) answerInput.reportError();
  else if (recordRating()) advanceAfterAnswer();
};
