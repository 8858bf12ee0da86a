const STORAGE_KEY = 'skillhost-theme';
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

function apply(theme: string): void {
  document.documentElement.dataset.theme = theme;
  dispatchEvent(new Event('themechange'));
}

/** Uses the system's theme until the user chooses one. */
export function followTheme(): void {
  const update = (): void =>
    apply(localStorage.getItem(STORAGE_KEY) ?? (systemIsDark.matches ? 'dark' : 'light'));
  systemIsDark.addEventListener('change', update);
  update();
}

export function toggleTheme(): void {
  const theme = document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark';
  localStorage.setItem(STORAGE_KEY, theme);
  apply(theme);
}
