// The SQL console. The query is in the address, so that it can be shared.

/** @import { Table } from '../shapes.js' */
/** @import { Page } from '../visit.js' */
/** @import { Column } from '../views/table.js' */
import { address } from '../address.js';
import { Problem } from '../api.js';
import { h } from '../dom.js';
import { counted, duration, number } from '../format.js';
import { run } from '../sql.js';
import { field, onSubmit } from '../views/form.js';
import { empty, notice, partial } from '../views/states.js';
import { table } from '../views/table.js';
import { card } from '../views/widgets.js';

const mostRows = 1000;
// A longer query is not kept in the address, which a daemon would refuse on a reload.
const longestAddress = 8000;

const examples = {
  'Tasks by state': 'SELECT state, reason, count(*) AS tasks\nFROM system.runtime.tasks\nGROUP BY state, reason\nORDER BY tasks DESC',
  'Busiest nodes': 'SELECT path, state, running, cpu - cpu_free AS cpu_used, cpu, load\nFROM system.runtime.nodes\nORDER BY cpu_used DESC\nLIMIT 20',
  'Most memory': "SELECT task_id, node, rss_bytes / 1048576 AS rss_mib, cpu_time_ms\nFROM system.runtime.tasks\nWHERE state = 'RUNNING'\nORDER BY rss_bytes DESC\nLIMIT 20",
  'Failures by node': "SELECT node, reason, count(*) AS attempts\nFROM system.runtime.attempts\nWHERE state = 'FAIL' AND reason <> 'terminated'\nGROUP BY node, reason\nORDER BY attempts DESC",
  'Failed in the last hour': `-- Times are text with a T in it, so compare them through unixepoch().
SELECT task_id, node, reason, message, finished_at
FROM system.runtime.tasks
WHERE state = 'FAIL' AND reason <> 'terminated' AND unixepoch(finished_at) > unixepoch('now', '-1 hour')
ORDER BY finished_at DESC`,
  'CPU by owner': `-- Sum over attempts: a row of tasks has only the attempt that counts.
SELECT owner, round(total(cpu_time_ms) / 1000, 1) AS core_seconds_used,
  round(total(cpu * (unixepoch(coalesce(finished_at, 'now'), 'subsec') - unixepoch(started_at, 'subsec'))), 1) AS core_seconds_held
FROM system.runtime.attempts
GROUP BY owner
ORDER BY core_seconds_held DESC`,
};

/** @type {Page} */
export function consolePage(visit) {
  // A link only fills in the query: another site cannot have it run.
  let query = visit.param('q') || examples['Tasks by state'];
  /** @type {{table?: Table, took?: number, failure?: string}} */
  let outcome = {};
  /** @type {AbortController | undefined} */
  let running;
  // The query that the result is of, and the user's own while an example stands in its place.
  let shown = '';
  let own = '';

  /** @param {string} text */
  function execute(text) {
    query = text;
    const here = address('sql', '', { q: text });
    history.replaceState(null, '', here.length <= longestAddress ? here : address('sql'));
    show(text);
  }

  /** @param {string} text */
  function tryExample(text) {
    if (!Object.values(examples).includes(query)) own = query;
    execute(text);
  }

  function putBack() {
    [query, own] = [own, ''];
    visit.redraw();
  }

  /** @param {string} text Is run, but the editor keeps what it has. */
  async function show(text) {
    running?.abort();
    const mine = (running = new AbortController());
    visit.redraw();
    const began = performance.now();
    const result = await run(text, AbortSignal.any([visit.signal, mine.signal]))
      .then(reply => ({ table: reply, took: performance.now() - began }), error => ({ failure: Problem.of(error).message }));
    if (mine !== running) return;
    [outcome, running, shown] = [result, undefined, text];
    visit.redraw();
  }

  /** @param {Event} event */
  function onkeydown(event) {
    if (event instanceof KeyboardEvent && event.key === 'Enter' && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      execute(/** @type {HTMLTextAreaElement} */ (event.target).value);
    }
  }
  const oninput = (/** @type {Event} */ event) => {
    query = /** @type {HTMLTextAreaElement} */ (event.target).value;
    visit.redraw();
  };

  const tables = ['tasks', 'attempts', 'nodes', 'tiers', ...(visit.coordinator ? ['jobs', 'schedules', 'services', 'locks', 'teams', 'usage'] : [])];
  const chip = (/** @type {string} */ text, /** @type {() => void} */ onclick) => h('button', { class: 'chip', type: 'button', onclick }, text);
  return () => [
    h('form', { class: 'card console', onsubmit: onSubmit(() => execute(query)) },
      field('Query', h('textarea', { name: 'q', rows: 7, value: query, required: true, spellcheck: 'false', onkeydown, oninput })),
      h('div', 'chips', h('span', 'quiet', 'Tables'), tables.map(name => chip(name, () => show(`SELECT * FROM system.runtime.${name} LIMIT 20`)))),
      h('div', 'chips', h('span', 'quiet', 'Examples'), Object.entries(examples).map(([title, sql]) => chip(title, () => tryExample(sql)))),
      h('footer', {}, h('button', 'button primary', 'Run query'), own && h('button', { class: 'button', type: 'button', onclick: putBack }, 'Put my query back'),
        h('span', 'quiet', h('kbd', {}, 'Ctrl'), h('kbd', {}, 'Enter'), " Read-only, in SQLite's dialect."))),
    card('Result', h('span', { class: 'quiet', role: 'status' }, running ? 'Running…' : outcome.table && `${counted(outcome.table.rows.length, 'row')} in ${duration(outcome.took ?? 0)}`),
      shown && shown !== query && h('code', { class: 'command inset quiet', key: 'shown' }, shown),
      outcome.failure ? notice('bad', outcome.failure) : outcome.table ? result(outcome.table) : empty('No query has run', 'Write one, or choose a table or an example.')),
  ];
}

/** @param {Table} reply */
function result({ columns, rows, warnings }) {
  const shown = rows.slice(0, mostRows);
  /** @type {Column<Table['rows'][number]>[]} */
  const cells = columns.map((name, i) => [name, row => h('div', row[i] === null ? 'cell quiet' : 'cell', row[i] ?? 'null'), shown.some(row => typeof row[i] === 'number') ? 'number' : '']);
  return [
    partial(warnings),
    rows.length ? h('div', 'result', table(shown, cells)) : empty('No rows'),
    rows.length > mostRows && h('p', 'pager quiet', `These are the first ${number(mostRows)} rows; tierctl sql gives them all.`),
  ];
}
