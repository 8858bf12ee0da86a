export function run(input: object): object {
  return input;
}
