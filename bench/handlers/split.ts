export interface Split {
  tag: number;
  count: number;
  items: string[];
}

export function run({ tag, text }: { tag: number; text: string }): Split {
  const items = text
    .split('.')
    .map((item) => item.trim())
    .filter(Boolean);
  return { tag, count: items.length, items };
}
