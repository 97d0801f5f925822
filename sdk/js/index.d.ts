// The public surface. Whatever the kernel takes or gives keeps its name from the protocol, in snake case.

import type { KernelCommands, SessionCommands } from "./generated/commands.js";
import type * as protocol from "./generated/protocol.js";

export type { protocol };

/** Resolves once the kernel has greeted. From then on the client reconnects by itself until `close`. */
export function connect(url?: string, options?: ConnectOptions): Promise<Client>;
export function connect(options: ConnectOptions): Promise<Client>;

export interface Abortable {
  signal?: AbortSignal;
}

export interface ConnectOptions extends Abortable {
  /** Left out: `AGENTKERNEL_URL`, else `ws://127.0.0.1:9991/ws`. */
  url?: string;
  /** Left out: `AGENTKERNEL_TOKEN`. */
  token?: string;
  /** Further calls wait unclaimed, so that another replica can take them. Left out: 64. */
  maxConcurrentTools?: number;
  /** How long to keep trying if the kernel is not up yet. Left out: 0. */
  waitMs?: number;
  /** How long commands and streams wait out an outage. Left out: 120,000. */
  retryForMs?: number;
  /** Told what no promise can report, such as a handler that threw. Left out: `console.warn`. */
  onWarning?(message: string, cause?: unknown): void;
  /** Told of each new socket, each lost one, and each failed attempt at another. */
  onStatus?(status: "connected" | "reconnecting" | "closed", error?: KernelError): void;
  /** Told of each frame, for debugging. Keys and users' text are in them. */
  onFrame?(direction: "sent" | "received", text: string): void;
}

type CommandName = keyof protocol.Commands;

interface Calling {
  /** Any command by its name. A signal ends the wait, not the command. */
  call<Name extends CommandName>(
    command: Name,
    payload?: protocol.Commands[Name]["params"],
    options?: Abortable,
  ): Promise<protocol.Commands[Name]["result"]>;
  /** Serves a tool: on a session for that one, and on a client for all of the tenant's. */
  tool<Input = Record<string, any>>(tool: Tool<Input>): Promise<void>;
  /** Removes a session's tool, or withdraws this client from a shared one. Calls in hand finish. */
  unregister(name: string): Promise<void>;
}

export interface Client extends KernelCommands, Calling {
  readonly url: string;
  /** The kernel's greeting: its version and limits, and this client's tenant and role. */
  readonly hello: protocol.Hello;
  readonly isConnected: boolean;
  /** Resolves after `close`. Rejects if the kernel refuses the client for good, as when its token is revoked. */
  readonly closed: Promise<void>;
  /** A cheap handle. With no id, a new session with a random one. */
  session(id?: string): Session;
  /** Withdraws from shared tools, gives the calls in hand `timeoutMs` (30,000), and disconnects. Runs go on. */
  close(options?: { timeoutMs?: number }): Promise<void>;
}

export interface Session extends SessionCommands, Calling {
  readonly id: string;
  /** Runs the model loop on a message and waits for the end. */
  send<Output = any>(message: string, options?: SendOptions<Output>): Promise<Result<Output>>;
  /** As `send`, event by event. The message is sent when the run is first used. */
  stream<Output = any>(message: string, options?: SendOptions<Output>): Run<Output>;
  /** As `stream`, from unfinished history and with no new message. */
  retry<Output = any>(options?: RetryOptions<Output>): Run<Output>;
  /** A run that anyone started, finished or not, from its first event. A signal ends only the following. */
  follow<Output = any>(runId: string, options?: Abortable & { output?: Schema<Output> }): Run<Output>;
  /** Stops the active run. False if there is none. */
  cancel(): Promise<boolean>;
  /** All events after `since_seq`, or from the first iteration on, until you leave the loop. */
  events(options?: Abortable & { since_seq?: number }): AsyncGenerator<KernelEvent, void, void>;
  /** Summarises the older part of the view and hides it, now. False if there is no older part. */
  compact(options?: CompactOptions): Promise<boolean>;
  /** From now on, a run pauses at `pause_at` percent of the window (75), and this client compacts and resumes it. */
  autoCompact(options?: CompactOptions & { pause_at?: number }): Promise<void>;
  /** Unregisters this client's tools for the session and stops compacting it, so that it keeps nothing of it. */
  release(): Promise<void>;
}

export interface CompactOptions extends Abortable {
  /** The percent of the window that may stay word for word. Left out: a third of `pause_at`, or 25. */
  keep?: number;
  /** The system prompt of the summariser. */
  instructions?: string;
  /** Gives a new summary from the last one and the next piece of transcript. Left out: the session's model does. */
  summarise?(transcript: string, previous: string): string | Promise<string>;
}

/** A JSON Schema, or a schema of Zod 4.2 or later, or of another library with Standard JSON Schema. */
export type Schema<Value = any> =
  | { readonly "~standard": { readonly types?: { readonly output: Value } | undefined } }
  | { readonly "~standard"?: undefined; readonly [keyword: string]: unknown };

/** A file's bytes, a data URL or base64. */
export type Image = Uint8Array | string;

interface RunOptions<Output> {
  /** The answer must be JSON that fits, and is given as the result's `output`. */
  output?: Schema<Output>;
  /** Aborting cancels the run, and whatever waits for it rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface SendOptions<Output = any>
  extends Omit<protocol.Send, "message" | "wait" | "images">, RunOptions<Output> {
  images?: Image[];
}

export interface RetryOptions<Output = any> extends Omit<protocol.Retry, "wait">, RunOptions<Output> {}

/** A run that was completed or cancelled. One that failed throws a `KernelError` instead. */
export interface Result<Output = any> extends protocol.RunDetails {
  output?: Output;
}

/** Iterate it for the run's events. Leaving the loop does not stop the run; `cancel` and the signal do. */
export interface Run<Output = any> extends AsyncIterable<KernelEvent> {
  /** Empty until the kernel has accepted the input. */
  readonly id: string;
  /** The text of the events read so far, over all steps, less what was voided. */
  readonly text: string;
  /** Resolves once the input is stored. */
  start(): Promise<this>;
  /** Waits for the end, whether or not the events are read. */
  result(): Promise<Result<Output>>;
  /** Stops the run and keeps its text so far. False if it had ended. */
  cancel(): Promise<boolean>;
}

type EventName = Exclude<keyof protocol.Events, "tool.call.observed">;

/** Narrow it by `type`. A tool call is always `tool.call.request`, whoever runs it. */
export type KernelEvent = { [Name in EventName]: { type: Name; payload: protocol.Events[Name] } }[EventName] & {
  seq: number;
  session_id: string;
  run_id: string;
  timestamp: string;
  /** New text of the answer; empty for any other event. */
  text: string;
  thinking: string;
  /** The end of the text so far, which is no part of the answer after all: take it off the screen. */
  voided: string;
  voided_thinking: string;
};

export interface Tool<Input = Record<string, any>> extends Omit<protocol.ToolRegister, "tool_name" | "schema" | "ack"> {
  name: string;
  /** Left out: any object. */
  schema?: Schema<Input>;
  /** Claim each call before running it. Left out: true, unless the tool is `idempotent`. */
  ack?: boolean;
  /** Gives any JSON value or a `ToolResult`. What it throws reaches the model as an error result. */
  handler(input: Input, call: ToolCall): unknown;
}

export interface ToolCall extends protocol.ToolCallRequest {
  session_id: string;
  run_id: string;
  /** Aborted once the result is no longer awaited. */
  signal: AbortSignal;
  /** Tells the session's readers, and restarts `timeout_ms`. */
  progress(value?: unknown): void;
}

/** For a result with images, or an error in words of your own. */
export class ToolResult {
  constructor(content: unknown, options?: { images?: Image[]; is_error?: boolean });
  readonly content: unknown;
  readonly images: Image[];
  readonly is_error: boolean;
}

/** A refused command, a failed run, or a kernel out of reach. */
export class KernelError extends Error {
  constructor(code: KernelError["code"], message: string, payload?: Partial<protocol.Failure>);
  readonly code: protocol.Failure["code"] | "unreachable" | "unauthorized" | "connection_lost" | "closed";
  readonly retryable: boolean;
  /** Set if a run had begun. */
  readonly run_id: string | undefined;
  /** The failure as the kernel sent it. */
  readonly payload: Partial<protocol.Failure>;
}

export {};
