/** What the pages of both protocols share. A page has one tool, `locate`. */
export class Page {
  static TOOL = { name: "locate", description: "Find the user.", parameters: { type: "object" } };
  static LOCATION = { city: "Oslo" };

  /** The input of each call that the page has run. */
  ran = [];
  posts = 0;
  responses = 0;
  #actions = 0;
  #heldCalls = [];

  constructor({ url, query, token, sessionId, holdsCalls, idempotent }) {
    Object.assign(this, { url, query, sessionId, holdsCalls, idempotent });
    this.headers = { Authorization: `Bearer ${token}` };
  }

  static async open(options) {
    const page = new this(options);
    const response = await fetch(`${page.url}/${encodeURIComponent(page.sessionId)}/messages`, {
      headers: page.headers,
    });
    if (!response.ok) throw new Error(await response.text());
    await page.start((await response.json()).messages);
    return page;
  }

  fetch = async (url, request) => {
    if (request.method === "POST") this.posts++;
    const response = await fetch(url, request);
    this.responses++;
    return response;
  };

  state() {
    return { busy: this.#actions > 0, ran: this.ran, posts: this.posts, responses: this.responses };
  }

  track(action) {
    this.#actions++;
    action.finally(() => this.#actions--);
  }

  /** With `holdsCalls`, the tool gives its result only when the test calls `release`. */
  runTool(input, respond) {
    this.ran.push(input);
    if (this.holdsCalls) this.#heldCalls.push(respond);
    else respond(Page.LOCATION);
  }

  release({ result = Page.LOCATION }) {
    this.#heldCalls.shift()(result);
  }
}
