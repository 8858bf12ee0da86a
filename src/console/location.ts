import { useState } from 'preact/hooks';
import { useEvent } from './hooks.ts';

type Filters = Record<string, string | undefined>;

/** The address of a page, such as `#/skills/quote?tab=schemas`. */
export function href(section: string, id?: string, filters: Filters = {}): string {
  const query = new URLSearchParams(
    Object.entries(filters).filter((entry): entry is [string, string] => !!entry[1]),
  ).toString();
  return `#/${section}${id ? `/${encodeURIComponent(id)}` : ''}${query && `?${query}`}`;
}

export interface Place {
  section: string;
  id?: string;
  filters: Filters;
}

function currentPlace(): Place {
  const [, section = '', id, query] = /^#\/([^/?]*)(?:\/([^?]+))?\/?(?:\?(.*))?$/.exec(location.hash) ?? [];
  const filters = Object.fromEntries(new URLSearchParams(query));
  try {
    return { section, id: id && decodeURIComponent(id), filters };
  } catch {
    return { section, id, filters };
  }
}

export function usePlace(): Place {
  const [, setHash] = useState(location.hash);
  useEvent(window, 'hashchange', () => setHash(location.hash));
  return currentPlace();
}

/** Keeps a page's filters in its address, without adding to the browser's history. */
export function setFilters(changes: Filters): void {
  const { section, id, filters } = currentPlace();
  location.replace(href(section, id, { ...filters, ...changes }));
}
