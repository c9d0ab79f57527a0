// The package's interface. The modules beside it are checked against these types.
import type { ClientTool, Code, Event, Methods, PendingCall, Run, RunsApproveRequest } from './api.js';

export type * from './api.js';

export type Method = keyof Methods;
export type Params<M extends Method> = Methods[M]['params'];
export type Result<M extends Method> = Methods[M]['result'];
export type ListMethod = { [M in Method]: Result<M> extends { next_cursor: unknown } ? M : never }[Method];
export type Item<M extends Method> = Result<M> extends { items: (infer T)[] } ? T : never;

/** The parameters may be left out when the method needs none. */
type Args<M extends Method> =
  {} extends Params<M> ? [params?: Params<M>, options?: CallOptions] : [params: Params<M>, options?: CallOptions];

export interface ClientOptions {
  /** Default: `http://127.0.0.1:7411`. */
  url?: string;
  token: string;
  /** The scope of every call that names none, such as an editor's project. */
  scope?: string;
  /** How long a call is repeated while the server is away. Default: 30,000. */
  patienceMs?: number;
  /** Called once when the server stops answering. */
  onAway?(error: SubagentdError): void;
  /** Called once when it answers again. */
  onBack?(): void;
}

export interface Abortable {
  signal?: AbortSignal;
}

export interface CallOptions extends Abortable, Pick<ClientOptions, 'patienceMs'> {}

export interface EventQuery {
  /** Only this run's events, from its first. The iteration ends with the run. */
  run?: string;
  /** An event's id, a list's `event_cursor`, or `'0'` for the start. */
  after?: string;
  /** Only types that start with one of these. */
  types?: string[];
  /** Only runs in this folder or below it. */
  cwd?: string;
  scope?: string;
  all?: boolean;
  owner?: string;
}

export interface Client {
  /** Calls a method. One that starts work or sends a message gets an idempotency key, so it acts once. */
  call<M extends Method>(method: M, ...args: Args<M>): Promise<Result<M>>;
  /** The items of a list, over all its pages. */
  list<M extends ListMethod>(method: M, ...args: Args<M>): AsyncGenerator<Item<M>, void>;
  /** Each stored event once and in order, however long the server is away. It ends quietly on `signal`. */
  events(query?: EventQuery, options?: Abortable): AsyncGenerator<Event, void>;
  /** The runs that `filter` lists, and from then on every run of the scope that appears or changes. */
  watch(filter?: Params<'runs.list'>, options?: Abortable): AsyncGenerator<Run, void>;
}

export function createClient(options: ClientOptions): Client;

/** A refusal, or with the code `unavailable`, a server that is away. */
export class SubagentdError extends Error {
  code: Code | (string & {});
  /** The HTTP status, if there was an answer. */
  status?: number;
  /** Of a call that was given up on: repeat it with this `idempotency_key`, and it still acts only once. */
  idempotencyKey?: string;
}

export interface Asker {
  run: Run;
  /** Aborted when the call no longer waits: it was answered elsewhere, it timed out, or the run was stopped. */
  signal: AbortSignal;
}

/** It returns text, or a value to send as JSON. What it throws reaches the model as a tool error. */
export type ToolFunction = (args: any, asker: Asker) => unknown;

/** By name: a function, or one with the description and the schema that the model is shown. */
export type Tools = Record<string, ToolFunction | (Omit<ClientTool, 'name'> & { execute: ToolFunction })>;

/** What a spawn takes as `client_tools`. */
export function toolSpecs(tools: Tools): ClientTool[];

/** Answers the scope's calls of these tools until `signal` aborts, beginning with those that already wait. */
export function serveTools(client: Client, tools: Tools, options?: Abortable): Promise<void>;

/** With `undefined`, the call is left for someone else. */
export type Decision =
  boolean | undefined | Pick<RunsApproveRequest, 'allow' | 'reason' | 'remember' | 'remember_prefix'>;

/** Asks `decide` about each of the scope's approvals until `signal` aborts, beginning with those that already wait. */
export function serveApprovals(
  client: Client,
  decide: (call: PendingCall, asker: Asker) => Decision | Promise<Decision>,
  options?: Abortable,
): Promise<void>;
