// Values that survive a reload. If the browser refuses storage, nothing is saved.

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
        // Storage is disabled or full.
      }
    },
    /** @param {string} prefix */
    removeAll(prefix) {
      try {
        const keys = Object.keys(window[area]).filter((key) => key.startsWith(`agentkernel:${prefix}`));
        for (const key of keys) window[area].removeItem(key);
      } catch {
        // Storage is disabled.
      }
    },
  };
}

export const tabStorage = storage("sessionStorage");
export const browserStorage = storage("localStorage");
