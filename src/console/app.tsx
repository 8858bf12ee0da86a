import type { ComponentType, VNode } from 'preact';
import { useEffect, useErrorBoundary, useRef, useState } from 'preact/hooks';
import { api, apiEvents, serviceUrl } from './api.ts';
import { POLL_MS, useEvent, useQuery } from './hooks.ts';
import { href, type Place, usePlace } from './location.ts';
import { AgentsPage, KeysPage } from './pages/access.tsx';
import { ApprovalPage, ApprovalsPage } from './pages/approvals.tsx';
import { AuditPage } from './pages/audit.tsx';
import { CallPage } from './pages/call.tsx';
import { CallsPage } from './pages/calls.tsx';
import { JobPage, JobsPage } from './pages/jobs.tsx';
import { OverviewPage } from './pages/overview.tsx';
import { ReleasePage } from './pages/release.tsx';
import { ReleasesPage } from './pages/releases.tsx';
import { ReviewPage, ReviewsPage } from './pages/reviews.tsx';
import { SignInPage } from './pages/sign-in.tsx';
import { SkillPage } from './pages/skill.tsx';
import { SkillsPage } from './pages/skills.tsx';
import { WorkspacePage, WorkspacesPage } from './pages/workspaces.tsx';
import { type Ability, may, type Session, SessionContext } from './session.ts';
import { toggleTheme } from './theme.ts';
import { ActionButton, Toasts } from './ui/actions.tsx';
import { Icon, type IconName } from './ui/icons.tsx';
import { Empty, ErrorNotice, Loaded, Page } from './ui/layout.tsx';

interface Section {
  title: string;
  /** Begins a group in the navigation. */
  group?: string;
  List: ComponentType<Place>;
  Item?: ComponentType<Required<Place>>;
  needs?: Ability;
}

const SECTIONS = {
  overview: { title: 'Overview', List: OverviewPage },
  skills: { title: 'Skills', List: SkillsPage, Item: SkillPage, needs: 'browse' },
  releases: { title: 'Releases', List: ReleasesPage, Item: ReleasePage },
  calls: { title: 'Calls', group: 'Activity', List: CallsPage, Item: CallPage },
  jobs: { title: 'Jobs', List: JobsPage, Item: JobPage },
  approvals: { title: 'Approvals', List: ApprovalsPage, Item: ApprovalPage },
  reviews: { title: 'Reviews', List: ReviewsPage, Item: ReviewPage },
  workspaces: { title: 'Workspaces', List: WorkspacesPage, Item: WorkspacePage },
  agents: { title: 'Agents', group: 'Access', List: AgentsPage },
  keys: { title: 'Keys', List: KeysPage },
  audit: { title: 'Audit log', List: AuditPage },
} satisfies Partial<Record<IconName, Section>>;
const sections = new Map<string, Section>(Object.entries(SECTIONS));

export function App(): VNode {
  const query = useQuery(() => api.get('/v1/session'), []);
  useEvent(apiEvents, 'unauthorized', query.reload);
  const session = query.data;
  const place = usePlace();
  if (!session)
    return (
      <main class="centered">
        <Loaded query={query}>{() => null}</Loaded>
      </main>
    );
  const section = place.section || (session.signed_in && !may(session, 'inspect') ? 'skills' : 'overview');
  if (!session.signed_in && !may(session, sections.get(section)?.needs ?? 'inspect'))
    return <SignInPage session={session} />;
  return (
    <SessionContext.Provider value={session}>
      <Shell session={session} place={{ ...place, section }} />
    </SessionContext.Provider>
  );
}

function Shell({ session, place }: { session: Session; place: Place }): VNode {
  const [isMenuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);
  const address = href(place.section, place.id);
  const shown = useRef(address);
  useEffect(() => {
    if (shown.current === address) return;
    shown.current = address;
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [address]);
  return (
    <div class="shell">
      <header class="sidebar" data-open={isMenuOpen}>
        <button class="skip" onClick={() => main.current?.focus()}>
          Skip to content
        </button>
        <div class="brand">
          <img src="icon.svg" alt="" />
          skillhost
          <button
            class="quiet menu"
            aria-label="Menu"
            aria-expanded={isMenuOpen}
            onClick={() => setMenuOpen(!isMenuOpen)}
          >
            <Icon name="menu" />
          </button>
        </div>
        <Navigation session={session} current={place.section} onChoose={() => setMenuOpen(false)} />
        <Account session={session} />
      </header>
      <main ref={main} tabIndex={-1}>
        <Content key={address} session={session} place={place} />
      </main>
      <Toasts />
    </div>
  );
}

function Navigation({
  session,
  current,
  onChoose,
}: {
  session: Session;
  current: string;
  onChoose: () => void;
}): VNode {
  const inspects = may(session, 'inspect');
  const { data: waiting } = useQuery(
    async (): Promise<Record<string, number>> => {
      if (!inspects) return {};
      const query = { limit: 10 };
      const [{ approvals }, { reviews }] = await Promise.all([
        api.get('/v1/approvals', { query }),
        api.get('/v1/reviews', { query }),
      ]);
      return { approvals: approvals.length, reviews: reviews.length };
    },
    [inspects],
    3 * POLL_MS,
  );
  return (
    <nav aria-label="Main" onClick={onChoose}>
      {[...sections]
        .filter(([, { needs = 'inspect' }]) => may(session, needs))
        .map(([name, { title, group }]) => (
          <>
            {group && <span class="group">{group}</span>}
            <a href={href(name)} aria-current={name === current ? 'page' : undefined}>
              <Icon name={name as IconName} />
              {title}
              {!!waiting?.[name] && <span class="counter">{waiting[name] > 9 ? '9+' : waiting[name]}</span>}
            </a>
          </>
        ))}
      <a class="reference" href={serviceUrl('/docs').href}>
        <Icon name="reference" />
        API reference
      </a>
    </nav>
  );
}

function Account({ session: { caller, signed_in } }: { session: Session }): VNode {
  return (
    <div class="account">
      <div class="who">
        <strong>{signed_in ? (caller?.email ?? caller?.who) : 'Not signed in'}</strong>
        {signed_in ? <small>{caller?.role} role</small> : <a href={href('overview')}>Sign in</a>}
      </div>
      <button class="quiet" aria-label="Switch theme" title="Switch theme" onClick={toggleTheme}>
        <Icon name="theme" />
      </button>
      {signed_in && (
        <ActionButton tone="quiet" icon="exit" label="Sign out" act={() => api.delete('/v1/session')} />
      )}
    </div>
  );
}

function Content({ session, place }: { session: Session; place: Place }): VNode {
  const [crash] = useErrorBoundary() as [Error | undefined, unknown];
  const { id } = place;
  const section = sections.get(place.section);
  if (crash)
    return (
      <Page title="This page cannot be shown">
        <ErrorNotice error={crash} />
      </Page>
    );
  if (!section)
    return (
      <Page title="Page not found">
        <Empty title="There is nothing at this address">
          <a href={href('')}>Go to the first page</a>
        </Empty>
      </Page>
    );
  const { title, List, Item, needs = 'inspect' } = section;
  if (!may(session, needs))
    return (
      <Page title={title}>
        <Empty title="Your role cannot see this page">Sign in with a viewer, approver or admin key.</Empty>
      </Page>
    );
  return id && Item ? <Item {...place} id={id} /> : <List {...place} />;
}
