/**
 * Runs `work` when asked, never twice at once, and once more if it was asked meanwhile. After each time it rests as
 * long as that took, so that a burst of events cannot make the console a load on the kernel.
 * @param {() => Promise<unknown>} work
 * @param {(error: unknown) => void} failed
 */
export function paced(work, failed) {
  let [isBusy, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isBusy) return;
    isBusy = true;
    while (isWanted) {
      isWanted = false;
      const began = performance.now();
      await work().catch(failed);
      await sleep(Math.min(Math.max(performance.now() - began, 30), 500));
    }
    isBusy = false;
  };
}

/** @param {number} ms */
export function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
