// One rater's answers to this page: persisted in localStorage, and exported as a long table.
// All file: URLs may share one localStorage, so each key starts with this page's random name.
const STORAGE_PREFIX = `affectflow/${study.name}/`;

// The stores that this tab has opened, by key. They hold the only copy if localStorage fails.
const openStores = new Map();

const normaliseName = (name) => name.normalize("NFC").trim().replace(/\s+/g, " ");
const getStorageKey = (name) => STORAGE_PREFIX + normaliseName(name).toLowerCase();

function readState(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function listStorageKeys() {
  try {
    return Object.keys(localStorage).filter((key) => key.startsWith(STORAGE_PREFIX));
  } catch {
    return [];
  }
}

// Returns undefined if `key` belongs to no rater.
function findStore(key) {
  const state = readState(key);
  if (state && !openStores.has(key)) openStores.set(key, new AnswerStore(state));
  openStores.get(key)?.reload();
  return openStores.get(key);
}

function listStores() {
  const keys = new Set([...listStorageKeys(), ...openStores.keys()]);
  return [...keys].sort().map(findStore).filter(Boolean);
}

function createStore(name) {
  // The leading letter stops a spreadsheet from parsing the id as a number.
  const browserId = "b" + crypto.getRandomValues(new Uint32Array(1))[0].toString(16).padStart(8, "0");
  const store = new AnswerStore({ rater: normaliseName(name), browserId, answers: {} });
  openStores.set(store.key, store);
  store.persist();
  return store;
}

class AnswerStore {
  // `answers` maps an item to `{value, time}`: null for a cleared answer, and epoch milliseconds.
  constructor({ rater, browserId, answers }) {
    Object.assign(this, { rater, browserId, answers, key: getStorageKey(rater) });
    // The latest `time` at the last export, or 0 before the first export.
    this.exportedUntil = 0;
    this.isPersisted = true;
  }

  // Merges other tabs' writes. For each item, the later answer is kept.
  reload() {
    const state = readState(this.key);
    for (const [item, answer] of Object.entries(state?.answers ?? {})) {
      if (answer.time > (this.answers[item]?.time ?? 0)) this.answers[item] = answer;
    }
    this.exportedUntil = Math.max(this.exportedUntil, state?.exportedUntil ?? 0);
  }

  persist() {
    const { rater, browserId, answers, exportedUntil } = this;
    try {
      localStorage.setItem(this.key, JSON.stringify({ rater, browserId, answers, exportedUntil }));
      this.isPersisted = true;
    } catch {
      this.isPersisted = false;
    }
  }

  getValue(item) {
    return this.answers[item]?.value ?? null;
  }

  setValue(item, value) {
    this.reload();
    if (value === this.getValue(item)) return;
    // Times increase even if the system clock is set back, because the latest answer counts.
    this.answers[item] = { value, time: Math.max(Date.now(), this.latestTime + 1) };
    this.persist();
  }

  get latestTime() {
    return Math.max(0, ...Object.values(this.answers).map(({ time }) => time));
  }

  get answerCount() {
    return study.clips.filter(({ item }) => this.getValue(item) !== null).length;
  }

  get isExported() {
    return this.latestTime <= this.exportedUntil;
  }

  // The id keeps apart the files of two raters with one name.
  get fileName() {
    const name = this.rater.replace(/[^\p{L}\p{M}\p{N}]+/gu, "_");
    return `answers-${study.name}-${this.browserId}-${name}.csv`;
  }

  formatCsv() {
    // A scale is two numbers, so its leading minus sign needs no escape.
    const options = study.scale?.join(" to ") ?? formatCell(study.values.join(";"));
    // A blank value retracts an answer that an earlier export may contain.
    const hasRow = ({ item }) => this.getValue(item) !== null || (this.answers[item] && this.exportedUntil);
    const rows = study.clips.filter(hasRow).map(({ item, suggested }) => {
      const { value, time } = this.answers[item];
      const cells = [item, this.rater, value ?? "", suggested ? "yes" : "", new Date(time).toISOString()];
      return [...cells.map(formatCell), options, this.browserId];
    });
    const header = ["item", "rater", study.target, "suggested", "answered", "options", "browser_id"];
    return [header.map(formatCell), ...rows].map((row) => row.join(",") + "\r\n").join("");
  }

  // No browser reports whether the download succeeded, was blocked or was cancelled.
  requestDownload() {
    this.reload();
    const link = document.createElement("a");
    // The byte order mark makes Excel decode the file as UTF-8.
    link.href = URL.createObjectURL(new Blob(["\ufeff", this.formatCsv()], { type: "text/csv" }));
    link.download = this.fileName;
    link.click();
    this.exportedUntil = this.latestTime;
    this.persist();
  }
}

function formatCell(text) {
  const escaped = text.replace(new RegExp(study.formulaStart), "'");
  return /[",;\t\r\n]/.test(escaped) ? `"${escaped.replaceAll('"', '""')}"` : escaped;
}
