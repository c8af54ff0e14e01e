// Values that outlive a page. A browser can refuse storage, and then they last only as long as the page.

function store(kind) {
  const fallback = new Map();
  return {
    get(name) {
      try {
        return JSON.parse(window[kind].getItem(`onceward:${name}`)) ?? fallback.get(name);
      } catch {
        return fallback.get(name);
      }
    },
    set(name, value) {
      try {
        if (value == null) window[kind].removeItem(`onceward:${name}`);
        else window[kind].setItem(`onceward:${name}`, JSON.stringify(value));
      } catch {
        fallback.set(name, value);
      }
    },
  };
}

export const inBrowser = store("localStorage");
export const inTab = store("sessionStorage");
