// A form that runs a command.

/** @import { Attributes } from '../dom.js' */
/** @import { Route } from '../shapes.js' */
/** @import { Feed, Page } from '../visit.js' */
import { address, go } from '../address.js';
import { Problem, call, newID } from '../api.js';
import { h } from '../dom.js';
import { field, onSubmit, splitPair } from '../views/form.js';
import { notice } from '../views/states.js';

/**
 * @param {string} name The field's, for an error.
 * @param {string} text Lines of NAME=VALUE.
 */
function pairs(name, text) {
  const all = text.split(/\r?\n/).filter(line => line.trim()).map(splitPair);
  const bad = all.find(([, value]) => value === undefined);
  if (bad) throw new Problem(422, `${name}: write each line as NAME=VALUE; "${bad[0]}" has no equals sign`, name);
  return all.length ? Object.fromEntries(all) : undefined;
}

/** @param {Record<string, string>} values */
function specOf(values) {
  const text = (/** @type {string} */ name) => values[name]?.trim() || undefined;
  const numeric = (/** @type {string} */ name) => (text(name) ? Number(values[name]) : undefined);
  return {
    command: ['sh', '-c', values.command.replaceAll('\r\n', '\n')],
    resources: { cpu: numeric('cpu'), memory: text('memory') },
    timeout: text('timeout'), route: text('route'), priority: numeric('priority'), retries: numeric('retries'),
    placement: text('node') && { node: text('node') },
    env: pairs('env', values.env), labels: pairs('labels', values.labels),
  };
}

/** @type {Page} */
export function runPage(visit) {
  /** @type {Feed<{routes: Route[]}> | undefined} */
  const routing = visit.coordinator ? visit.watch(signal => call('routes', { signal }), 30_000) : undefined;
  // One id for the visit: if an answer is lost, pressing Run again starts no second task.
  const generated = newID('t');
  /** @type {Problem | undefined} */
  let problem;

  /** @param {Record<string, string>} values */
  async function submit(values) {
    const id = values.id.trim() || generated;
    try {
      await call('tasks', { method: 'POST', body: { id, ...specOf(values) } });
      if (!visit.signal.aborted) go(address('tasks', id));
    } catch (error) {
      problem = Problem.of(error);
      visit.redraw();
      /** @type {HTMLElement | null} */ (document.querySelector('[aria-invalid]'))?.focus();
    }
  }

  /** @type {(tag: string, name: string, more?: Attributes) => import('../dom.js').Description} */
  const control = (tag, name, more) =>
    h(tag, { name, autocomplete: 'off', spellcheck: 'false', 'aria-invalid': problem?.field.split(/[.[]/).includes(name) && 'true', ...more });
  return () => h('form', { class: 'card run', onsubmit: onSubmit(submit) },
    field('Command', control('textarea', 'command', { rows: 4, required: true, placeholder: 'echo "hello from $TASK_NODE"' }), 'Run by sh -c, in a fresh directory. Everything below is optional.'),
    h('div', 'fields',
      field('CPU', control('input', 'cpu', { type: 'number', min: 0.001, step: 0.001, placeholder: '1' }), 'Cores'),
      field('Memory', control('input', 'memory', { placeholder: 'no limit' }), 'Such as 512MiB'),
      field('Timeout', control('input', 'timeout', { placeholder: 'none' }), 'Such as 30m'),
      field('Node', control('input', 'node', { placeholder: 'any' }), 'A name or path'),
      routing && field('Route', h('select', { name: 'route' }, h('option', { value: '' }, 'by its labels'),
        routing.value?.routes.map(({ name }) => h('option', { key: name, value: name }, name)))),
      field('Priority', control('input', 'priority', { type: 'number', placeholder: routing ? "the route's" : '0' })),
      routing && field('Retries', control('input', 'retries', { type: 'number', min: 0, placeholder: '0' })),
      field('Id', control('input', 'id', { placeholder: generated }))),
    h('div', 'fields halves',
      field('Environment', control('textarea', 'env', { rows: 3, placeholder: 'NAME=value' }), 'One a line'),
      field('Labels', control('textarea', 'labels', { rows: 3, placeholder: 'name=value' }), 'One a line')),
    problem && notice('bad', problem.message),
    h('footer', {}, h('button', 'button primary', 'Run')));
}
