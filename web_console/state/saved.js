// What outlives a reload. A browser may refuse storage, and the console then simply forgets.

/** @param {"sessionStorage" | "localStorage"} area */
function storage(area) {
  return {
    /** @param {string} key */
    get(key) {
      try {
        return window[area].getItem(`agentkernel:${key}`) ?? "";
      } catch {
        return "";
      }
    },
    /**
     * @param {string} key
     * @param {string} value
     */
    set(key, value) {
      try {
        if (value) window[area].setItem(`agentkernel:${key}`, value);
        else window[area].removeItem(`agentkernel:${key}`);
      } catch {
        // Refused, or full.
      }
    },
  };
}

export const inTab = storage("sessionStorage");
export const inBrowser = storage("localStorage");
