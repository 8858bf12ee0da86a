export async function run({ url }: { url: string }): Promise<unknown> {
  return (await fetch(url)).json();
}
