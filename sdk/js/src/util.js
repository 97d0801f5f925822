// Promise, timer and id helpers that work in Node 20 and in browsers.

/** @template [T=void] */
export class Deferred {
  /** @type {(value: T) => void} */
  resolve = ignore;
  /** @type {(error: unknown) => void} */
  reject = ignore;
  /** @type {Promise<T>} */
  promise = new Promise((resolve, reject) => Object.assign(this, { resolve, reject }));
}

export function ignore() {}

/**
 * Rejects as soon as the signal aborts. Removes its listener from the signal when the promise settles.
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export function abortable(promise, signal) {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    promise.finally(() => signal.removeEventListener("abort", abort)).then(resolve, reject);
  });
}

/**
 * Waits until the promise settles or the time passes. Leaves no timer that would keep the process alive.
 * @param {number} ms
 * @param {Promise<unknown>} promise
 */
export async function waitWithTimeout(ms, promise) {
  let timer;
  const passed = new Promise((resolve) => (timer = setTimeout(resolve, Math.min(ms, 2 ** 31 - 1))));
  await Promise.race([passed, promise.catch(ignore)]);
  clearTimeout(timer);
}

/**
 * @param {number} ms
 * @param {AbortSignal} [signal]
 */
export async function sleep(ms, signal) {
  let timer;
  try {
    await abortable(new Promise((resolve) => (timer = setTimeout(resolve, ms))), signal);
  } finally {
    clearTimeout(timer);
  }
}

/** @param {number} failures */
export function backoffMs(failures) {
  return Math.min(50 * 2 ** failures, 3000) * (0.5 + Math.random() / 2);
}

/** `crypto.randomUUID` is not available on a page served over plain HTTP. */
export function randomId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
