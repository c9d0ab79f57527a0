// The types that the page's modules share.

export type * from '../../clients/typescript/src/api.js';

/** The description of an element. */
export interface Tree {
  /** A tag and its classes, such as `a.button.small`. */
  selector: string;
  props: Record<string, any>;
  children: (Tree | string)[];
}

export type Child = Tree | string | number | false | null | undefined | Child[];

/** Describes a part of the page as it should be now. */
export type Render = () => Child;

/** Sets a page up. Whatever it starts ends with the signal. */
export type Page = (signal: AbortSignal) => Render;

export type Tone = 'busy' | 'good' | 'warn' | 'bad' | 'idle';
