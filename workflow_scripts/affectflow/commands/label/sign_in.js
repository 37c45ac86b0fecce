// The sign-in screen. Typing a name never opens existing answers, which may be another person's.
const nameField = getElement("name");

function signIn(raterStore) {
  store = raterStore;
  getElement("rater").textContent = store.rater;
  getElement("welcome").hidden = true;
  getElement("work").hidden = false;
  showClip(getResumeIndex());
}

function renderResumeButtons(stores) {
  const buttons = stores.map((raterStore) => {
    const button = document.createElement("button");
    button.textContent = `Go on as ${raterStore.rater} (${raterStore.answerCount} answered)`;
    button.onclick = () => signIn(raterStore);
    return button;
  });
  getElement("resume").replaceChildren(...buttons);
}

function showSignIn() {
  store = displayedValue = null;
  player.pause();
  guardAgainstDoubleClick();
  getElement("work").hidden = true;
  getElement("welcome").hidden = false;
  getElement("name-in-use").hidden = true;
  answerInput.reset();
  nameField.value = "";
  nameField.focus();
  renderResumeButtons(listStores().filter(({ latestTime }) => latestTime > 0));
}

getElement("sign-in").onsubmit = (event) => {
  event.preventDefault();
  const existingStore = findStore(getStorageKey(nameField.value));
  if (!existingStore) return signIn(createStore(nameField.value));
  getElement("name-in-use").hidden = false;
  renderResumeButtons([existingStore]);
};

getElement("no-script").hidden = true;
showSignIn();
