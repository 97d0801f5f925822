// The message box. Typed text and files are kept until the kernel has them.

/** @import { Conversation } from "./conversation.js" */
/** @import { Part } from "./reply.js" */
import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { filePart, fileView } from "./files.js";
import { questionOf } from "./page-tools.js";

export class Composer {
  /** @type {Part[]} */
  #files = [];
  #input = h("textarea", { "aria-label": "Message", rows: 1, enterkeyhint: "send", dir: "auto" });
  #picker = h("input", { type: "file", multiple: true, hidden: true });
  #previews = h("div.attachments");
  #problem = h("p.problem", { role: "alert" });
  #send = h("button.primary.send", { "aria-label": "Send", title: "Send" }, icon("send"));
  #stop = h("button.stop", { type: "button", hidden: true }, icon("stop"), "Stop");
  #conversation;
  #sent;

  /**
   * @param {Conversation} conversation
   * @param {() => void} sent
   */
  constructor(conversation, sent) {
    this.#conversation = conversation;
    this.#sent = sent;
    this.#input.onkeydown = (event) => {
      // Safari ends an input method's composition before its Enter arrives, with the key code 229.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
      event.preventDefault();
      this.#send.click();
    };
    this.#input.onpaste = ({ clipboardData }) => {
      // Copied spreadsheet cells come both as text and as an image. Prefer the text.
      if (!clipboardData?.types.includes("text/plain")) void this.attach(clipboardData?.files);
    };
    this.#picker.onchange = () => this.attach(this.#picker.files).then(() => (this.#picker.value = ""));
    this.#stop.onclick = () => {
      this.keepFocus();
      void this.run(this.#stop, () => conversation.stop());
    };
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      void this.run(this.#send, () => this.#submit());
    };
    const attach = iconButton("Attach files", "attach", () => this.#picker.click());
    const row = h("div.row", null, attach, this.#picker, this.#input, this.#stop, this.#send);
    this.element = h("form.composer", { onsubmit }, this.#problem, h("div.box", null, this.#previews, row));
  }

  draw() {
    this.#stop.hidden = !this.#conversation.reply;
    this.#input.placeholder = this.#question() ? "Type your answer" : "Send a message";
  }

  /** @param {FocusOptions} [options] */
  focus(options) {
    this.#input.focus(options);
  }

  /** Takes focus from a control that is about to be removed. On a phone, the text box would open the keyboard. */
  keepFocus() {
    (matchMedia("(pointer: coarse)").matches ? this.#send : this.#input).focus({ preventScroll: true });
  }

  /**
   * Shows an error if `action` fails. Does nothing while the control's last action is running.
   * @param {Element} control
   * @param {() => unknown} action
   */
  async run(control, action) {
    if (control.ariaBusy) return;
    [control.ariaBusy, this.#problem.textContent] = ["true", ""];
    try {
      await action();
    } catch (error) {
      this.#problem.textContent = /** @type {Error} */ (error).message;
    }
    control.ariaBusy = null;
  }

  /** @param {FileList | null | undefined} files */
  async attach(files) {
    this.#problem.textContent = "";
    for (const file of [...(files ?? [])]) {
      try {
        const part = await filePart(file);
        this.#setFiles([...this.#files, part]);
      } catch (error) {
        this.#problem.textContent = /** @type {Error} */ (error).message;
      }
    }
  }

  /** @param {Part[]} files */
  #setFiles(files) {
    this.#files = files;
    const previews = files.map((file) => {
      const remove = () => {
        this.keepFocus();
        this.#setFiles(this.#files.filter((each) => each !== file));
      };
      return h("span.row.tight", null, fileView(file), iconButton(`Remove ${file.filename}`, "close", remove));
    });
    fill(this.#previews, previews);
  }

  /** Returns the call whose question the typed text answers. */
  #question() {
    const [call] = this.#conversation.requests;
    return call?.state === "input-available" && questionOf(call) ? call : undefined;
  }

  async #submit() {
    const [typed, files, question] = [this.#input.value, this.#files, this.#question()];
    const text = typed.trim();
    if (!text && !files.length) return;
    if (question && !files.length)
      await this.#conversation.answer(question, { state: "output-available", output: text });
    else await this.#conversation.send([...files, ...(text ? [{ type: "text", text }] : [])]);
    // The user may have typed more while the message was being sent.
    if (this.#input.value.startsWith(typed)) this.#input.value = this.#input.value.slice(typed.length);
    this.#setFiles(this.#files.filter((file) => !files.includes(file)));
    this.#sent();
  }
}

/**
 * @param {string} label
 * @param {"attach" | "close"} name
 * @param {() => void} onclick
 */
function iconButton(label, name, onclick) {
  return h("button.icon", { type: "button", "aria-label": label, title: label, onclick }, icon(name));
}
