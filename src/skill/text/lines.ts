import { EVENT_ID, getScalarValue, parseEvents, type Event } from 'js-yaml';
import type { JsonPath } from '../../core/arguments.ts';
import { JSON_LIMITS } from '../../core/json.ts';

interface Place {
  line: number;
  members?: Map<string, Place>;
}

/** Finds lines in valid YAML. The text is parsed again at the first question, which most files never get. */
export function yamlLineFinder(text: string): (path: JsonPath) => number {
  let top: Place | undefined;
  return (path) => {
    let place = (top ??= mapPlaces(text));
    for (const key of path) {
      const member = place.members?.get(String(key));
      if (!member) break;
      place = member;
    }
    return place.line;
  };
}

function mapPlaces(text: string): Place {
  const events = parseEvents(text, { maxDepth: JSON_LIMITS.depth });
  let next = 1;
  let line = 1;
  let counted = 0;

  const readPlace = (): Place => {
    const event = events[next++];
    for (const start = startOf(event); counted < start; counted++) if (text[counted] === '\n') line++;
    if (event?.type !== EVENT_ID.MAPPING && event?.type !== EVENT_ID.SEQUENCE) return { line };
    const place = { line, members: new Map<string, Place>() };
    for (let first = events[next]; first && first.type !== EVENT_ID.POP; first = events[next]) {
      const item = readPlace();
      if (event.type === EVENT_ID.SEQUENCE) place.members.set(String(place.members.size), item);
      else {
        const key = first.type === EVENT_ID.SCALAR ? getScalarValue(text, first) : '';
        place.members.set(key, { ...readPlace(), line: item.line });
      }
    }
    next++;
    return place;
  };
  return readPlace();
}

function startOf(event: Event | undefined): number {
  if (event?.type === EVENT_ID.SCALAR) return event.valueStart;
  if (event?.type === EVENT_ID.ALIAS) return event.anchorStart;
  return event && 'start' in event ? event.start : 0;
}
