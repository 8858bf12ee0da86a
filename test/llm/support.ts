import type { Files } from '../support/files.ts';

/** A model-backed skill whose validator wants the label to be a word of the text. */
export function labelSkill(id: string, manifest = ''): Files {
  return {
    [`${id}/skill.yaml`]: `id: ${id}
description: Labels a text.
input_schema: {type: object, properties: {text: {type: string}}, required: [text]}
output_schema: {type: object, properties: {label: {type: string}}, required: [label]}
${manifest}`,
    [`${id}/prompt.md`]: 'Pick one word of the text as its label.',
    [`${id}/validator.js`]: `export const validate = ({ label }, { text }) =>
      text.includes(label) ? [] : [label + ' is not in the text'];`,
  };
}
