import type { VNode } from 'preact';

const RING = 'M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15';
const PATHS = {
  overview: 'M4 16v-5M8 16V4M12 16V8M16 16v-3',
  skills: 'M3 3h5.5v5.5H3zM11.5 3H17v5.5h-5.5zM3 11.5h5.5V17H3zM11.5 11.5H17V17h-5.5z',
  releases: 'M10 2.5 17 6v8l-7 3.5L3 14V6zM3 6l7 3.5L17 6M10 9.5v8',
  calls: 'M2 10h3.5L8 4l4 12 2.5-6H18',
  jobs: `${RING}M10 6v4l3 2`,
  approvals: `${RING}M6.5 10.5 9 13l4.5-5.5`,
  reviews: 'M3 4h14v10H9l-3.5 3v-3H3zM7 9h6',
  workspaces: 'M2.5 4h15v12h-15zM6 8l2.5 2L6 12M11 12.5h3',
  agents: 'M4 7h12v9H4zM10 7V3.5M7.5 11v1M12.5 11v1',
  keys: 'M6.5 10a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7M9 11l7.5-7.5M14 6l2.5 2.5',
  audit: 'M4.5 2.5h11v15h-11zM7.5 7h5M7.5 10h5M7.5 13h3',
  reference: 'M7 6l-4 4 4 4M13 6l4 4-4 4',
  theme: 'M8.5 3a7.2 7.2 0 1 0 8.5 8.5A6 6 0 0 1 8.5 3z',
  exit: 'M8 3.5H4v13h4M9 10h8M14 7l3 3-3 3',
  menu: 'M3 5h14M3 10h14M3 15h14',
  back: 'M12 5l-5 5 5 5',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
