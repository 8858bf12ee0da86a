interface Minutes {
  action_items: { owner: string | null }[];
}

interface Meeting {
  topic: string;
  transcript: string;
}

/** A model that is unsure who took a task tends to make someone up. */
export function validate({ action_items }: Minutes, { topic, transcript }: Meeting): string[] {
  const text = normalize(`${topic}\n${transcript}`);
  return action_items.flatMap(({ owner }, at) =>
    owner === null || mentions(text, normalize(owner))
      ? []
      : [`action_items[${at}].owner "${owner}" is not in the input; use a name from the transcript, or null`],
  );
}

const SPACED = String.raw`[\p{sc=Latin}\p{sc=Cyrillic}\p{sc=Greek}]`;

/** "Ann" is not in "planning". Chinese has no spaces, so there a name may stand anywhere. */
function mentions(text: string, name: string): boolean {
  const literal = name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  const edge = `(?:(?<!${SPACED})|(?!${SPACED}))`;
  return name !== '' && new RegExp(edge + literal + edge, 'u').test(text);
}

function normalize(text: string): string {
  return text.normalize('NFKC').toLowerCase().replace(/\s+/g, ' ').trim();
}
