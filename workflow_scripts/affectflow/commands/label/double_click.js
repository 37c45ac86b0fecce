// The first click of a double click or double tap may change the clip. The second click would then
// act on a clip that the rater has not heard, with whichever control is now under the pointer.
// Touch browsers do not all count taps in `event.detail`, so time and distance are checked too.
const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_RADIUS_PX = 40;
// The pointer's click event while it is being dispatched.
let activeClick = null;
// The last click, if it changed the clip.
let navigationClick = null;
// Whether the current press is close to `navigationClick` in time and position.
let isRepeatedPress = false;

function guardAgainstDoubleClick() {
  navigationClick = activeClick;
}

function handlePointerDown(event) {
  const { timeStamp = -Infinity, clientX, clientY } = navigationClick ?? {};
  isRepeatedPress =
    event.timeStamp - timeStamp < DOUBLE_CLICK_MS &&
    Math.hypot(event.clientX - clientX, event.clientY - clientY) < DOUBLE_CLICK_RADIUS_PX;
}

function handleClick(event) {
  // A `detail` of 0 means that a key or a script activated the control.
  if (!event.detail) return;
  const isRepeated = navigationClick && (isRepeatedPress || event.detail > 1);
  // Repeated clicks on Back or Next are intended, and change no answer.
  const isPaging = event.target.closest("#back, #next")?.contains(navigationClick?.target ?? null);
  if (isRepeated && !isPaging) {
    event.preventDefault();
    event.stopPropagation();
    if (store && getCurrentClip()) showWarning("Second click ignored. This is a new clip.");
    return;
  }
  navigationClick = null;
  activeClick = event;
  // The timer runs after the click's default action, which may submit a form.
  setTimeout(() => (activeClick = null));
}

document.addEventListener("pointerdown", handlePointerDown, { capture: true });
document.addEventListener("click", handleClick, { capture: true });
