import { useEffect, useRef, useState } from 'preact/hooks';
import { apiEvents } from './api.ts';

/** How often a page that shows live data asks again, while its tab is visible. */
export const POLL_MS = 5000;
const PAGE_ROWS = 50;

export interface Query<Data> {
  data?: Data;
  error?: Error;
  /** `data` is still that of earlier inputs. */
  isStale?: boolean;
  reload: () => void;
}

/** Loads data, and again when `inputs` change or an action completes. The old data stays until the new arrives. */
export function useQuery<Data>(load: () => Promise<Data>, inputs: unknown[], pollMs?: number): Query<Data> {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState<{ key?: string; data?: Data; error?: Error }>({});
  const [round, setRound] = useState(0);
  const reload = (): void => setRound((count) => count + 1);
  useEvent(apiEvents, 'change', reload);
  useEffect(() => {
    let isCurrent = true;
    let timer: number | undefined;
    const poll = (): void => void (timer = setTimeout(() => (document.hidden ? poll() : reload()), pollMs));
    void load()
      .then(
        (data) => isCurrent && setState({ key, data }),
        (error: Error) =>
          isCurrent && setState((old) => ({ key, data: old.key === key ? old.data : undefined, error })),
      )
      .then(() => isCurrent && pollMs && poll());
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [key, round]);
  return { data: state.data, error: state.error, isStale: state.key !== key, reload };
}

export interface PagedQuery<Data> extends Query<Data> {
  previous?: () => void;
  next?: () => void;
}

/** Shows one page of a list at a time, so a long list costs no more than a short one. */
export function usePages<Data extends { next_cursor: string | null }>(
  load: (page: { limit: number; cursor?: string }) => Promise<Data>,
  filters: unknown[],
  pollMs?: number,
): PagedQuery<Data> {
  const key = JSON.stringify(filters);
  const [visited, setVisited] = useState({ key, cursors: [] as string[] });
  const cursors = visited.key === key ? visited.cursors : [];
  const query = useQuery(() => load({ limit: PAGE_ROWS, cursor: cursors.at(-1) }), [key, cursors], pollMs);
  const nextCursor = query.data?.next_cursor;
  const goTo = (cursors: string[]) => (): void => {
    if (query.isStale) return;
    setVisited({ key, cursors });
    scrollTo(0, 0);
  };
  return {
    ...query,
    previous: cursors.length > 0 ? goTo(cursors.slice(0, -1)) : undefined,
    next: nextCursor ? goTo([...cursors, nextCursor]) : undefined,
  };
}

export interface Action<Input, Output> {
  run: (input: Input) => void;
  isBusy: boolean;
  result?: Output;
  error?: Error;
}

/** Runs one request at a time, and then refreshes the page's data. */
export function useAction<Input = void, Output = unknown>(
  act: (input: Input) => Promise<Output>,
): Action<Input, Output> {
  const [state, setState] = useState<Omit<Action<Input, Output>, 'run'>>({ isBusy: false });
  // State changes only at the next render, which is too late to stop a second event.
  const isRunning = useRef(false);
  async function run(input: Input): Promise<void> {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    try {
      setState({ isBusy: false, result: await act(input) });
    } catch (error) {
      setState({ isBusy: false, error: error as Error });
    }
    isRunning.current = false;
    apiEvents.dispatchEvent(new Event('change'));
  }
  return { ...state, run: (input) => void run(input) };
}

export function useEvent(target: EventTarget, type: string, listener: (event: Event) => void): void {
  const latest = useRef(listener);
  latest.current = listener;
  useEffect(() => {
    const forward = (event: Event): void => latest.current(event);
    target.addEventListener(type, forward);
    return () => target.removeEventListener(type, forward);
  }, [target, type]);
}

/** Searches and pages a list that the API returns whole. */
export function useLocalPages<Row>(
  query: Query<Row[]>,
  search: string,
  nameOf: (row: Row) => string,
): PagedQuery<Row[]> {
  const [position, setPosition] = useState({ search, start: 0 });
  const rows = query.data?.filter((row) => nameOf(row).toLowerCase().includes(search.toLowerCase()));
  const length = rows?.length ?? 0;
  const start = position.search === search && position.start < length ? position.start : 0;
  const goTo = (start: number): (() => void) | undefined =>
    start >= 0 && start < length ? () => setPosition({ search, start }) : undefined;
  return {
    ...query,
    data: rows?.slice(start, start + PAGE_ROWS),
    previous: goTo(start - PAGE_ROWS),
    next: goTo(start + PAGE_ROWS),
  };
}
