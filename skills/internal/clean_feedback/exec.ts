export function run({ feedback }: { feedback: string[] }): { comments: string[] } {
  const distinct = new Map<string, string>();
  for (const comment of feedback.map(tidy)) {
    const key = comment.toLowerCase();
    if (comment !== '' && !distinct.has(key)) distinct.set(key, comment);
  }
  return { comments: [...distinct.values()] };
}

function tidy(comment: string): string {
  return comment
    .replace(/<\/?[a-z][^<>]*>/gi, ' ')
    .replace(/[\s\u200b]+/g, ' ')
    .trim();
}
