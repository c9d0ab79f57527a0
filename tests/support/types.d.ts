// The types that the support modules share.

/** What comes off the wire. The tests are what checks its shape. */
export type Json = any;
export type HeaderMap = Record<string, string>;
export type Env = Record<string, string | undefined>;

export type Api = 'openai-chat' | 'openai-responses' | 'anthropic' | 'google';

export interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
}

export interface Call {
  name: string;
  /** A string is sent as it is, so it may be broken JSON. */
  args: Json;
  id?: string;
}

/** What the model says, in terms of no protocol. */
export interface Answer {
  text: string;
  /** Sent with whatever the protocol wants back: a signature, or encrypted content. */
  thinking?: string;
  calls: Call[];
  finish: 'done' | 'length' | 'refusal';
  /** Fails the stream with this error where it would have finished. */
  error?: { message: string; type?: string; code?: string };
  /** `null` reports none. */
  usage: Usage | null;
  /** The number of pieces that each text is sent in. */
  chunks: number;
}

/** A response's frames: up to the last piece of content, and from there on. */
export interface Frames {
  content: string;
  ending: string;
}

/** The response of a model call, after its headers. */
export interface Wire {
  write(data: string | Uint8Array): Promise<void>;
  end(data?: string): void;
  /** Drops the connection. */
  cut(): void;
  readonly open: boolean;
}

export interface Reply extends Partial<Omit<Answer, 'usage'>> {
  usage?: Partial<Usage> | null;
  /** Sent in place of the frames that the answer would make. */
  raw?: string;
  /** Decides how the frames are sent. Default: all at once. */
  deliver?: (frames: Frames, wire: Wire) => unknown;
  /** An HTTP error, with `headers` and `body`. */
  status?: number;
  headers?: HeaderMap;
  body?: Json;
}

export interface Message {
  role: 'user' | 'assistant' | 'tool';
  text: string;
  calls?: { id: string; name: string; args: Json }[];
  /** The id of the call that a tool's message answers. */
  answers?: string;
}

export interface Conversation {
  system: string;
  tools: { name: string; schema: Json }[];
  messages: Message[];
}

/** A model call, as it was sent and in terms of no protocol. */
export interface ModelRequest extends Conversation {
  api: Api;
  path: string;
  headers: Record<string, string | string[] | undefined>;
  body: Json;
  /** When it arrived, by `performance.now()`. */
  at: number;
  /** The number of assistant messages in it. */
  step: number;
  /** The text of each user message. */
  prompts: string[];
  /** The same, joined. */
  userText: string;
  /** The text of each tool result. */
  results: string[];
  toolNames: string[];
  /** The caller hung up before the reply was complete. */
  abandoned: boolean;
}

export type Script = (request: ModelRequest) => Reply | Promise<Reply>;

export interface Protocol {
  api: Api;
  path: string;
  /** Those that a request may have. */
  fields(body: Json): string[];
  /** Throws on what the real service refuses. */
  read(body: Json): Conversation;
  frames(answer: Answer): Frames;
}
