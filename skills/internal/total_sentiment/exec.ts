type Sentiment = 'positive' | 'neutral' | 'negative';

export function run({ verdicts }: { verdicts: { sentiment: Sentiment; summary: string }[] }): {
  totals: Record<Sentiment | 'total', number>;
  complaints: string;
} {
  const totals = { total: verdicts.length, positive: 0, neutral: 0, negative: 0 };
  for (const { sentiment } of verdicts) totals[sentiment]++;
  const negative = verdicts.filter(({ sentiment }) => sentiment === 'negative');
  return { totals, complaints: negative.map(({ summary }) => summary).join('\n') };
}
