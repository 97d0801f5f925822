// The public API. Fields that are sent to or come from the kernel keep their snake_case names from the protocol.

import type { KernelCommands, SessionCommands } from "./generated/commands.js";
import type * as protocol from "./generated/protocol.js";

export type { protocol };

/** Resolves once the kernel has sent its hello message. The client then reconnects automatically until `close`. */
export function connect(url?: string, options?: ConnectOptions): Promise<Client>;
export function connect(options: ConnectOptions): Promise<Client>;

/** Like `JSON.parse`, but an integer beyond `Number.MAX_SAFE_INTEGER` becomes a `bigint`, as in all of the SDK's values. */
export function parseJson(text: string): any;
/** Like `JSON.stringify`, but writes a `bigint` as an integer, a `Map` as an object and a `Set` as an array. */
export function stringifyJson(value: unknown, indent?: number): string;

/** Adds a model call's usage to a total, which starts as `undefined`. If either cost is unknown, the sum's is null. */
export function addUsage(total: protocol.Usage | undefined, usage: protocol.Usage): protocol.Usage;

export interface Abortable {
  signal?: AbortSignal;
}

export interface ConnectOptions extends Abortable {
  /** Defaults to `AGENTKERNEL_URL`, then to `ws://127.0.0.1:9991/ws`. */
  url?: string;
  /** Defaults to `AGENTKERNEL_TOKEN`. */
  token?: string;
  /** Further calls wait unclaimed, so that another replica can take them. Default: 64. */
  maxConcurrentTools?: number;
  /** How long to keep trying if the kernel is not up yet. Default: 0. */
  waitMs?: number;
  /** How long commands and streams keep retrying in an outage. Default: 120,000. */
  retryForMs?: number;
  /**
   * Called with the kernel's warnings, and with problems that no promise can report, such as a handler that threw.
   * Default: `console.warn`.
   */
  onWarning?(message: string, cause?: unknown): void;
  /** Called when a socket opens, when a socket is lost, and when an attempt to reconnect fails. */
  onStatus?(status: "connected" | "reconnecting" | "closed", error?: KernelError): void;
  /** Called with each frame, for debugging. Frames contain API keys and users' text. */
  onFrame?(direction: "sent" | "received", text: string): void;
}

type CommandName = keyof protocol.Commands;

interface CommonMethods {
  /** Sends any command by name. Aborting the signal stops the wait, but does not undo the command. */
  call<Name extends CommandName>(
    command: Name,
    payload?: protocol.Commands[Name]["params"],
    options?: Abortable,
  ): Promise<protocol.Commands[Name]["result"]>;
  /** Registers a tool: on a session for that session, on a client for all of the tenant's sessions. */
  tool<Input = Record<string, any>>(tool: Tool<Input> | ExternalTool): Promise<void>;
  /** Removes a session's tool, or stops serving a shared tool. Calls in flight finish. */
  unregister(name: string): Promise<void>;
  /** Yields the open tool calls of the session, or on a client those of the tenant, oldest first. */
  openCalls(options?: OpenCallsOptions): AsyncGenerator<protocol.OpenCall, void, void>;
}

/** `limit` is the size of each page that is fetched. */
export interface OpenCallsOptions extends protocol.CallQuery, Abortable {}

export interface Client extends KernelCommands, CommonMethods {
  readonly url: string;
  /** The kernel's hello message: its version and limits, and this client's tenant and role. */
  readonly hello: protocol.Hello;
  readonly isConnected: boolean;
  /** Resolves after `close`. Rejects if the kernel permanently refuses the client, for example for a revoked token. */
  readonly closed: Promise<void>;
  /** Returns a lightweight handle for a session. Without `id`, a random id is generated. */
  session(id?: string, options?: SessionOptions): Session;
  /** Sends an open call's result: any value that a handler may return. Returns false if the call already has one. */
  answer(callId: string, result: unknown, options?: Abortable): Promise<boolean>;
  /** Serves a hook for all of the tenant's sessions. Clients that register the same name form a pool. */
  hook(name: string, handler: HookHandler, options?: Omit<protocol.HookRegister, "name">): Promise<void>;
  /** Stops serving a hook. Requests in flight are answered. */
  unregisterHook(name: string): Promise<void>;
  /** Follows the tenant's run endings and pauses, approvals and detached calls. */
  feed(options?: FeedOptions): Feed;
  /**
   * Unregisters shared tools, waits up to `timeoutMs` (default: 30,000) for calls in flight, and disconnects. Runs
   * continue in the kernel.
   */
  close(options?: { timeoutMs?: number }): Promise<void>;
}

export interface SessionOptions {
  /**
   * An agent that `agentPut` has defined. The handle sets the session's agent before a run, unless the session has that
   * agent or was handed off from it.
   */
  agent?: string;
  /** Pins the session to this version. By default it follows the newest version. */
  agent_version?: number;
}

export interface Session extends SessionCommands, CommonMethods {
  readonly id: string;
  /** The agent that this handle names. `info()` has the session's present agent. */
  readonly agent: string | undefined;
  readonly agent_version: number | undefined;
  /** Sends a message and waits for the run to end. */
  send<Output = any>(message: string, options?: SendOptions<Output>): Promise<Result<Output>>;
  /** Like `send`, but yields events. The message is sent when the run is first used. */
  stream<Output = any>(message: string, options?: SendOptions<Output>): Run<Output>;
  /** Like `stream`, but continues from unfinished history without a new message. */
  retry<Output = any>(options?: RetryOptions<Output>): Run<Output>;
  /**
   * Streams an existing run from its first event. The run may be finished, or started by another client. Aborting the
   * signal does not cancel the run.
   */
  follow<Output = any>(runId: string, options?: Abortable & { output?: Schema<Output> }): Run<Output>;
  /** Stops the active run. Returns false if no run is active. */
  cancel(): Promise<boolean>;
  /** Yields the session's events after `since_seq`, or by default from the first iteration on. Never ends. */
  events(options?: Abortable & { since_seq?: number }): AsyncGenerator<KernelEvent, void, void>;
  /** Summarises the older messages and hides them from the model. Returns false if there are no older messages. */
  compact(options?: CompactOptions): Promise<boolean>;
  /**
   * From now on, a run pauses at `pause_at` percent of the context window (default: 75). The kernel then compacts the
   * context and resumes the run, even with no client connected. With `summarise`, this client does that work.
   */
  autoCompact(options?: CompactOptions & { pause_at?: number }): Promise<void>;
  /** Unregisters this client's tools for the session and ends its `autoCompact`, which frees all state kept for it. */
  release(): Promise<void>;
}

export interface CompactOptions extends Abortable {
  /** The percentage of the context window to keep unsummarised. Default: a third of `pause_at`, or 25. */
  keep?: number;
  /** The system prompt of the summariser. */
  instructions?: string;
  /** Returns a new summary from the next piece of transcript and the previous summary. Default: the session's model. */
  summarise?(transcript: string, previous: string): string | Promise<string>;
}

/** A JSON Schema, or a schema of Zod 4.2 or later, or of another library with Standard JSON Schema. */
export type Schema<Value = any> =
  | { readonly "~standard": { readonly types?: { readonly output: Value } | undefined } }
  | { readonly "~standard"?: undefined; readonly [keyword: string]: unknown };

/** A file's bytes, a data URL or base64. */
export type Image = Uint8Array | string;

/** The bytes of an MP4, QuickTime, WebM or MPEG file, a data URL or base64. */
export type Video = Uint8Array | string;

interface RunOptions<Output> {
  /** The answer must be JSON that matches this schema. The parsed value is the result's `output`. */
  output?: Schema<Output>;
  /** Aborting cancels the run. Promises that wait for the run reject with the signal's reason. */
  signal?: AbortSignal;
}

export interface SendOptions<Output = any>
  extends Omit<protocol.Send, "message" | "wait" | "images" | "videos">, RunOptions<Output> {
  images?: Image[];
  videos?: Video[];
}

export interface RetryOptions<Output = any> extends Omit<protocol.Retry, "wait">, RunOptions<Output> {}

/** The result of a completed or cancelled run. A failed run throws a `KernelError` instead. */
export interface Result<Output = any> extends protocol.RunDetails {
  output?: Output;
}

/** Iterate it for the run's events. Leaving the loop does not stop the run; `cancel` and the signal do. */
export interface Run<Output = any> extends AsyncIterable<KernelEvent> {
  /** Empty until the kernel has accepted the input. */
  readonly id: string;
  /** The text of the events read so far, across all steps, without voided text. */
  readonly text: string;
  /** Resolves once the input is stored. */
  start(): Promise<this>;
  /** Waits for the run to end, whether or not its events are read. */
  result(): Promise<Result<Output>>;
  /** Stops the run and keeps its text so far. Returns false if the run had already ended. */
  cancel(): Promise<boolean>;
}

type EventName = Exclude<keyof protocol.Events, "tool.call.observed" | "hook.request">;

/** Narrow an event by its `type`. A tool call always has the type `tool.call.request`, whichever client runs it. */
export type KernelEvent = { [Name in EventName]: { type: Name; payload: protocol.Events[Name] } }[EventName] & {
  seq: number;
  session_id: string;
  run_id: string;
  timestamp: string;
  /** New text of the answer. Empty for other events. */
  text: string;
  thinking: string;
  /** Text that was already streamed but has been discarded. Remove it from the end of what you display. */
  voided: string;
  voided_thinking: string;
};

interface ToolFields<Input> extends Omit<protocol.ToolRegister, "tool_name" | "schema" | "ack" | "external"> {
  name: string;
  /** Default: any object. */
  schema?: Schema<Input>;
}

export interface Tool<Input = Record<string, any>> extends ToolFields<Input> {
  external?: false;
  /** Claim each call before running it. Default: true, unless the tool is `idempotent`. */
  ack?: boolean;
  /** Returns any JSON value or a `ToolResult`. A thrown error reaches the model as an error result. */
  handler(input: Input, call: ToolCall): unknown;
}

/** A session's tool with no handler. Each call waits until any client sends its result with `answer`. */
export interface ExternalTool extends ToolFields<unknown> {
  external?: true;
  ack?: undefined;
  handler?: undefined;
}

export interface DetachOptions {
  /** How long the call waits for its result, after which its outcome is unknown. Default: until the run ends. */
  timeout_ms?: number;
}

export interface ToolCall extends protocol.ToolCallRequest {
  session_id: string;
  run_id: string;
  /** Aborted when the kernel no longer waits for the result. */
  signal: AbortSignal;
  /** Sends a progress event and restarts `timeout_ms`. */
  progress(value?: unknown): void;
  /** `return call.detach()` ends the handler but leaves the call open, until any client sends its result with `answer`. */
  detach(options?: DetachOptions): void;
}

/** Return this from a handler to include images or a custom error. */
export class ToolResult {
  constructor(content: unknown, options?: { images?: Image[]; is_error?: boolean });
  readonly content: unknown;
  readonly images: Image[];
  readonly is_error: boolean;
}

/**
 * Returns `undefined` or the same text to allow it, or another string to replace it. Throw `Blocked` to block the text.
 * Any other error or return value also blocks it.
 */
export type HookHandler = (text: string, request: HookRequest) => string | void | Promise<string | void>;

export interface HookRequest extends protocol.HookRequest {
  session_id: string;
  /** Empty if the text has no run yet. */
  run_id: string;
  /** Aborted when the kernel no longer waits for the answer. */
  signal: AbortSignal;
}

/** Throw this from a hook. The reason is stored, and shown to the sender or the model, so it must not quote the text. */
export class Blocked extends Error {
  constructor(reason?: string);
}

export interface FeedOptions extends Abortable {
  /** A stored cursor, or `"now"` to skip all items so far. Default: the oldest item that is kept. */
  cursor?: string;
}

/** Iterate it for the items, in one loop at a time. It never ends, and throws `conflict` if the cursor has expired. */
export interface Feed extends AsyncIterable<protocol.FeedItem> {
  /** The position after the last item that was yielded. A new loop continues from here. */
  readonly cursor: string | undefined;
  /** Turns `"now"` into a fixed position. The first iteration does this too. */
  start(): Promise<this>;
}

/** A rejected command, a failed run, or an unreachable kernel. */
export class KernelError extends Error {
  constructor(code: KernelError["code"], message: string, payload?: Partial<protocol.Failure>);
  readonly code: protocol.Failure["code"] | "unreachable" | "unauthorized" | "connection_lost" | "closed";
  readonly retryable: boolean;
  /** Set if a run had started. */
  readonly run_id: string | undefined;
  /** The failure as the kernel sent it. */
  readonly payload: Partial<protocol.Failure>;
}

export {};
