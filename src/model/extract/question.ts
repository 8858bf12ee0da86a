import { stringifyJson } from '../../core/json.ts';
import { textKeyword, type Parameter } from './parameters.ts';

/** Asks for the parameters by their own descriptions: in Chinese if the user wrote Chinese, else in English. */
export function questionFor(missing: Parameter[], text: string): string {
  const items = missing.map(describe);
  return /\p{sc=Han}/u.test(text) && !/[\p{sc=Hiragana}\p{sc=Katakana}]/u.test(text)
    ? `请问您能提供 ${items.join('、')} 吗？`
    : `Could you tell me the ${new Intl.ListFormat('en').format(items)}?`;
}

function describe(parameter: Parameter): string {
  const choices = parameter.shape.keyword('enum');
  const notes = [
    textKeyword(parameter, 'description')
      ?.trim()
      .replace(/[.。]$/, ''),
    Array.isArray(choices) && choices.map((choice) => stringifyJson(choice)).join(' / '),
  ].filter(Boolean);
  const name = textKeyword(parameter, 'title') ?? parameter.name;
  return notes.length > 0 ? `${name} (${notes.join(': ')})` : name;
}
