interface Digest {
  title: string;
  totals: Record<'total' | 'positive' | 'neutral' | 'negative', number>;
  problems: { text: string; category: string; priority: string }[];
}

const PRIORITIES = ['high', 'medium', 'low'];
const LISTED = 10;

export function run({ title, totals, problems }: Digest): { report: string } {
  const { total, positive, neutral, negative } = totals;
  const ranked = problems.toSorted((a, b) => PRIORITIES.indexOf(a.priority) - PRIORITIES.indexOf(b.priority));
  const lines = [
    title,
    `Comments: ${total} (${positive} positive, ${neutral} neutral, ${negative} negative)`,
    ...ranked.slice(0, LISTED).map(({ text, category, priority }) => `- ${priority}, ${category}: ${text}`),
  ];
  if (ranked.length > LISTED) lines.push(`and ${ranked.length - LISTED} more`);
  return { report: lines.join('\n') };
}
