// Undoes what a test set up: at the test's end, or at the latest when this process exits.

/** @typedef {() => void} Cleanup It is synchronous, so that it can run in an exit handler. */

/** @type {Cleanup[]} */
const ofTest = [];
/** @type {Cleanup[]} */
const ofProcess = [];

/** @param {Cleanup} cleanup */
export const afterTest = (cleanup) => void ofTest.push(cleanup);

/** @param {Cleanup} cleanup */
export const atExit = (cleanup) => void ofProcess.push(cleanup);

/** @param {Cleanup[]} cleanups */
function unwind(cleanups) {
  for (const cleanup of cleanups.splice(0).reverse()) {
    try {
      cleanup();
    } catch {
      // What it was to remove is already gone.
    }
  }
}

export const cleanUpTest = () => unwind(ofTest);

process.on('exit', () => [ofTest, ofProcess].forEach(unwind));
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(130));
