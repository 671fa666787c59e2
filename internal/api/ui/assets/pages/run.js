// A form that runs a command.

/** @import { Attributes } from '../dom.js' */
/** @import { Route, Status } from '../shapes.js' */
/** @import { Feed, Page } from '../visit.js' */
import { address, go, link } from '../address.js';
import { Problem, boundedRequest, call, newID } from '../api.js';
import { h } from '../dom.js';
import { field, onSubmit, splitPair, valuesOf } from '../views/form.js';
import { notice } from '../views/states.js';
import { badge, standing, when } from '../views/widgets.js';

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
  const numeric = (/** @type {string} */ name) => (/^[-+\d.e]+$/i.test(text(name) ?? '') && isFinite(Number(values[name])) ? Number(values[name]) : text(name));
  const memory = numeric('memory');
  if (typeof memory === 'number' && memory > 0 && memory < 2 ** 20) throw new Problem(422, `memory: ${memory} is only so many bytes; give a unit, as in 512MiB`, 'memory');
  return {
    command: ['sh', '-c', values.command.replaceAll('\r\n', '\n')],
    resources: { cpu: numeric('cpu'), memory: text('memory') },
    timeout: text('timeout'), route: text('route'), priority: numeric('priority'), retries: numeric('retries'),
    placement: text('node') && { node: text('node') },
    env: pairs('env', values.env), labels: pairs('labels', values.labels),
  };
}

/** @param {Status} task One that the daemon had before the form was sent. */
function alreadyThere(task) {
  const what = task.finished_at ? [' ran already, and ended ', when(task.finished_at)] : [' was submitted already, ', when(task.submitted_at)];
  return notice('bad', link('tasks', task.id), what, ' ', badge(standing(task)), ' Nothing new was started; to run it again, give another id.');
}

/** @type {Page} */
export function runPage(visit) {
  /** @type {Feed<{routes: Route[]}> | undefined} */
  const routing = visit.coordinator ? visit.watch(signal => call('routes', { signal }), 30_000) : undefined;
  // One id for the visit: if an answer is lost, pressing Run again starts no second task.
  const generated = newID('t');
  /** @type {Problem | undefined} */
  let problem;
  /** @type {Status | undefined} */
  let earlier;
  // What is typed is kept with the tab's place in its history, so that Back finds it.
  /** @type {Record<string, string | undefined>} */
  let typed = history.state?.user === visit.daemon.user ? history.state.typed : {};
  const oninput = (/** @type {Event} */ event) => {
    typed = valuesOf(event);
    history.replaceState({ user: visit.daemon.user, typed }, '');
  };

  /** @param {Record<string, string>} values */
  async function submit(values) {
    const id = values.id.trim() || generated;
    problem = earlier = undefined;
    try {
      const reply = await boundedRequest('tasks', { method: 'POST', body: { id, ...specOf(values) } });
      if (reply.status === 200 && id !== generated) earlier = await reply.json();
      if (earlier) visit.redraw();
      else if (!visit.signal.aborted) go(address('tasks', id));
    } catch (error) {
      problem = Problem.of(error);
      visit.redraw();
      /** @type {HTMLElement | null} */ (document.querySelector('[aria-invalid]'))?.focus();
    }
  }

  /** @type {(tag: string, name: string, more?: Attributes) => import('../dom.js').Description} */
  const control = (tag, name, more) =>
    h(tag, { name, value: typed[name], autocomplete: 'off', spellcheck: 'false', 'aria-invalid': problem?.field.split(/[.[]/).includes(name) && 'true', ...more });
  return () => h('form', { class: 'card run', oninput, onsubmit: onSubmit(submit) },
    field('Command', control('textarea', 'command', { rows: 4, required: true, placeholder: 'echo "hello from $TASK_NODE"' }), 'Run by sh -c, in a fresh directory. Everything below is optional.'),
    h('div', 'fields',
      field('CPU', control('input', 'cpu', { placeholder: '1' }), 'Cores, such as 0.5 or 500m'),
      field('Memory', control('input', 'memory', { placeholder: 'no limit' }), 'Such as 512MiB'),
      field('Timeout', control('input', 'timeout', { placeholder: 'none' }), 'Such as 30m or 1d'),
      field('Node', control('input', 'node', { placeholder: 'any' }), 'A name or path'),
      routing && field('Route', h('select', { name: 'route' }, h('option', { value: '' }, 'by its labels'),
        routing.value?.routes.map(({ name }) => h('option', { key: name, value: name, selected: name === typed.route }, name)))),
      field('Priority', control('input', 'priority', { type: 'number', placeholder: routing ? "the route's" : '0' })),
      routing && field('Retries', control('input', 'retries', { type: 'number', min: 0, placeholder: '0' })),
      field('Id', control('input', 'id', { placeholder: generated }))),
    h('div', 'fields halves',
      field('Environment', control('textarea', 'env', { rows: 3, placeholder: 'NAME=value' }), 'One a line'),
      field('Labels', control('textarea', 'labels', { rows: 3, placeholder: 'name=value' }), 'One a line')),
    problem && notice('bad', problem.message),
    earlier && alreadyThere(earlier),
    h('footer', {}, h('button', 'button primary', 'Run')));
}
