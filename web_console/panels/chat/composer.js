// The message box. Typed text is kept until the kernel has stored the message.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { Panel } from "../../lib/panel.js" */
import { fill, h } from "../../lib/dom.js";
import { number } from "../../lib/format.js";
import { SessionPanel } from "../../lib/session-panel.js";
import { button, editButton } from "../../lib/widgets.js";
import { draftOf } from "../../state/drafts.js";
import { messageOf, store } from "../../state/store.js";
import { attachmentView, blockOf, payloadOf } from "./attachments.js";

export class Composer extends SessionPanel {
  /** @type {Panel["topics"]} */
  topics = ["session", "live"];
  #draft = draftOf(this.session.id);
  /** @type {unknown} */
  #drawnBlocks;
  #isSending = false;
  #input = h("textarea", { "aria-label": "Message", rows: 1, disabled: store.isReadOnly });
  #picker = h("input", { type: "file", multiple: true, hidden: true });
  #files = h("div.attachments");
  #problem = h("p.problem", { role: "alert" });
  #send = h("button.primary", { disabled: store.isReadOnly });
  #queue = button("Queue", () => this.#submit("queue"), { writes: true });
  #stop = button("Stop", () => (this.focus(), this.session.cancel()), { icon: "stop", writes: true });

  build() {
    const input = this.#input;
    input.oninput = () => this.#draft.update({ text: input.value });
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.#send.click();
    };
    input.onpaste = (event) => {
      // Copied spreadsheet cells come both as text and as an image. Prefer the text.
      if (!event.clipboardData?.types.includes("text/plain")) void this.#attach(event.clipboardData?.files);
    };
    this.addEventListener("dragover", (event) => event.preventDefault());
    this.addEventListener("drop", (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      void this.#attach(event.dataTransfer.files);
    });
    this.#picker.onchange = () => this.#attach(this.#picker.files).then(() => (this.#picker.value = ""));

    const attach = editButton("Attach files", "attach", () => this.#picker.click());
    const hint = h("small.grow.clip.hint", null, "Enter to send, Shift+Enter for a new line");
    const bar = h("div.row", null, attach, this.#picker, hint, this.#stop, this.#queue, this.#send);
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      void this.#submit("steer");
    };
    this.append(h("form.column", { onsubmit }, this.#problem, h("div.box", null, this.#files, input, bar)));
  }

  connectedCallback() {
    super.connectedCallback();
    // Do not take focus from a user who is searching, or moving through the tabs by keyboard.
    if (!document.activeElement?.matches("[role=tab]:focus-visible, input")) this.#input.focus();
  }

  focus() {
    this.#input.focus();
  }

  draw() {
    const { text, blocks } = this.#draft;
    if (this.#input.value !== text) this.#input.value = text;
    if (this.#drawnBlocks !== blocks) this.#drawBlocks();
    const isBusy = Boolean(this.watch.state?.active_run);
    this.#stop.hidden = this.#queue.hidden = !isBusy;
    this.#send.textContent = isBusy ? "Steer" : "Send";
    const placeholder = isBusy ? "Steer this run, or queue a message" : "Send a message";
    this.#input.placeholder = store.isReadOnly ? "This token is read-only" : placeholder;
  }

  /** @param {FileList | null | undefined} files */
  async #attach(files) {
    this.#problem.textContent = "";
    for (const file of [...(files ?? [])]) {
      try {
        const maxSize = this.watch.client.hello.limits.max_frame_bytes * 0.75;
        if (file.size > maxSize) throw new Error(`${file.name} is too large; the limit is ${number(maxSize)} bytes.`);
        const block = await blockOf(file);
        this.#draft.update({ blocks: [...this.#draft.blocks, block] });
      } catch (error) {
        this.#problem.textContent = messageOf(error);
      }
    }
  }

  #drawBlocks() {
    const draft = this.#draft;
    this.#drawnBlocks = draft.blocks;
    const views = draft.blocks.map((block) => {
      const remove = () => draft.update({ blocks: draft.blocks.filter((each) => each !== block) });
      return h("span.row.tight", null, attachmentView(block), editButton("Remove attachment", "close", remove));
    });
    fill(this.#files, views);
  }

  /** @param {protocol.Send["if_busy"]} if_busy */
  async #submit(if_busy) {
    const draft = this.#draft;
    const { text: message, blocks } = draft;
    if (this.#isSending || !(message.trim() || blocks.length)) return;
    const payload = { message, ...payloadOf(blocks), if_busy, wait: false };
    [this.#isSending, this.#send.ariaBusy, this.#problem.textContent] = [true, "true", ""];
    try {
      await this.session.call("session.send", payload);
      // The user may have typed more while the message was being sent.
      const text = draft.text.startsWith(message) ? draft.text.slice(message.length) : draft.text;
      draft.update({ text, blocks: draft.blocks.filter((block) => !blocks.includes(block)) });
      this.#input.focus();
      // No event reports a steer.
      void this.watch.refresh();
    } catch (error) {
      this.#problem.textContent = messageOf(error);
    }
    [this.#isSending, this.#send.ariaBusy] = [false, null];
  }
}

customElements.define("ak-composer", Composer);
