import { useChat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from "ai";
import { useEffect, useRef, useState } from "react";
import { createRoot } from "react-dom/client";

const TOOL_STATES = { "output-available": "done", "output-error": "failed", "output-denied": "denied" };

async function signIn() {
  const response = await fetch("token", { method: "POST" });
  if (!response.ok) throw new Error("Signing in failed. Reload the page to try again.");
  return response.json();
}

let login = await signIn().catch((error) => {
  document.querySelector("main").textContent = error.message;
  throw error;
});
const api = `${login.kernelUrl}/v1/ui/ai-sdk`;

/** Adds the token, and renews it when it has expired. */
async function fetchKernel(url, request = {}) {
  const send = () =>
    fetch(url, { ...request, headers: { ...request.headers, Authorization: `Bearer ${login.token}` } });
  const response = await send();
  if (response.status !== 401) return response;
  login = await signIn();
  return send();
}

const transport = new DefaultChatTransport({ api, fetch: fetchKernel });

/** `useChat`, which also catches up with the kernel when the page opens and after every error. */
function useKernelChat() {
  const [isSyncing, setIsSyncing] = useState(true);
  const [failure, setFailure] = useState("");
  const hasFailed = useRef(false);
  const chat = useChat({
    id: login.chatId,
    transport,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    onError(error) {
      hasFailed.current = true;
      setFailure(error.message);
      setIsSyncing(true);
    },
  });

  async function loadMessages() {
    const response = await fetchKernel(`${api}/${encodeURIComponent(chat.id)}/messages`);
    if (!response.ok) throw new Error(await response.text());
    const { messages } = await response.json();
    chat.setMessages((shown) => {
      // Keep a question that never reached the kernel, so that "Try again" can send it.
      const last = shown.at(-1);
      return last?.role === "user" && !messages.some(({ id }) => id === last.id) ? [...messages, last] : messages;
    });
  }

  async function sync() {
    for (;;) {
      hasFailed.current = false;
      try {
        await loadMessages();
        await chat.resumeStream();
        if (!hasFailed.current) return await loadMessages(); // The reply may have ended between the two requests.
      } catch (error) {
        setFailure(error.message);
      }
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }

  useEffect(() => {
    if (isSyncing) sync().then(() => setIsSyncing(false));
  }, [isSyncing]);

  // Closing the stream would leave the run going. The kernel ends the stream once the run is cancelled.
  const stop = () =>
    fetchKernel(`${login.kernelUrl}/v1/commands/run.cancel`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ session_id: chat.id }),
    });

  return { ...chat, stop, isSyncing, failure, clearFailure: () => setFailure("") };
}

function Part({ part, decide, disabled }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (!isToolUIPart(part)) return null;
  if (part.state !== "approval-requested") {
    return <p className="tool">{`${getToolName(part)}: ${TOOL_STATES[part.state] ?? "running"}`}</p>;
  }
  return (
    <fieldset disabled={disabled}>
      <legend>{`Allow ${getToolName(part)} ${JSON.stringify(part.input)}?`}</legend>
      <button onClick={() => decide({ id: part.approval.id, approved: true })}>Approve</button>{" "}
      <button onClick={() => decide({ id: part.approval.id, approved: false })}>Deny</button>
    </fieldset>
  );
}

function hasAnswer({ role, parts }) {
  const isAsking = parts.some((part) => part.state === "approval-requested");
  return role === "assistant" && (isAsking || parts.at(-1)?.type === "text");
}

function App() {
  const chat = useKernelChat();
  const [text, setText] = useState("");
  const isAnswering = chat.status === "submitted" || chat.status === "streaming";
  const isBusy = isAnswering || chat.isSyncing;
  const lacksAnswer = !isBusy && chat.messages.length > 0 && !hasAnswer(chat.messages.at(-1));

  function send(event) {
    event.preventDefault();
    chat.clearFailure();
    chat.sendMessage({ text });
    setText("");
  }

  function retry() {
    chat.clearFailure();
    chat.regenerate();
  }

  return (
    <>
      <div role="log">
        {chat.messages.map(({ id, role, parts }) => (
          <div key={id} className={role}>
            {parts.map((part, index) => (
              <Part key={index} part={part} decide={chat.addToolApprovalResponse} disabled={isBusy} />
            ))}
          </div>
        ))}
      </div>
      <p role="status">{chat.isSyncing && !isAnswering && "Connecting…"}</p>
      {lacksAnswer && (
        <p role="alert">
          {chat.failure || "There is no answer."} <button onClick={retry}>Try again</button>
        </p>
      )}
      <form onSubmit={send}>
        <input aria-label="Message" value={text} onChange={(event) => setText(event.target.value)} autoFocus />
        <button disabled={isBusy || !text.trim()}>Send</button>
        <button type="button" disabled={!isAnswering} onClick={chat.stop}>
          Stop
        </button>
      </form>
    </>
  );
}

createRoot(document.querySelector("main")).render(<App />);
