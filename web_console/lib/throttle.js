/**
 * Returns a function that runs `work`. Calls made while `work` is running cause one more run afterwards. Each run is
 * followed by a pause as long as the run (30 to 500 ms), so that a burst of events cannot overload the kernel.
 * @param {() => Promise<unknown>} work
 * @param {(error: unknown) => void} failed
 */
export function throttled(work, failed) {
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
