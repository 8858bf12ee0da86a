/** Only real tags, so that `<ann@example.com>` and `List<String>` stay. */
const HTML_TAG =
  /<\/?(?:a|b|i|u|p|br|hr|em|strong|span|div|font|img|[uo]l|li|h[1-6]|blockquote|pre|code|table|t[rdh]|html|body)(?:\s+[\w-]+=[^<>]*|\s*\/?)>/gi;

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
    .replace(HTML_TAG, ' ')
    .replace(/[\s\u200b]+/g, ' ')
    .trim();
}
