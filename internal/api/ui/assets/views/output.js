// Follows one stream of one attempt, and shows its end.

/** @import { Visit } from '../visit.js' */
import { Problem, request, save } from '../api.js';
import { h } from '../dom.js';
import { bytes } from '../format.js';
import { notice } from './states.js';

const mostCharacters = 200_000;

// A terminal's colours and titles. At the very end, one may be only half there.
const escapes = /\x1b(\[[0-?]*[ -/]*([@-~]|$)|\][^\x07\x1b\n]*(\x07|\x1b\\)?|[ -/]*[0-~]?)/g;

/**
 * Drops escapes, and of a line that carriage returns rewrite keeps the last writing.
 * @param {string} text
 */
function plain(text) {
  return text.replace(escapes, '').split('\n').map(line => line.split('\r').findLast(Boolean) ?? '').join('\n');
}

export class Output {
  #pane = document.createElement('pre');
  #text = this.#pane.appendChild(new Text());
  #closed = new AbortController();
  #tail = '';
  #cut = false;
  #size = 0;
  #ended = false;
  #failure = '';
  #painting = false;
  #visit;
  #path;
  #file;

  /**
   * @param {Visit} visit
   * @param {string} task
   * @param {number} attempt
   * @param {string} stream
   */
  constructor(visit, task, attempt, stream) {
    this.attempt = attempt;
    this.stream = stream;
    this.#visit = visit;
    this.#path = `tasks/${encodeURIComponent(task)}/logs?${new URLSearchParams({ stream, attempt: String(attempt) })}`;
    this.#file = `${task}.${attempt}.${stream}.txt`;
    Object.assign(this.#pane, { className: 'output', tabIndex: 0, role: 'region', ariaLabel: stream });
    this.#follow();
  }

  /** Whether the stream has ended with nothing written. */
  get empty() {
    return this.#ended && this.#size === 0 && !this.#failure;
  }

  close() {
    this.#closed.abort();
  }

  async #follow() {
    const over = AbortSignal.any([this.#closed.signal, this.#visit.signal]);
    for (let pause = 1000; !this.#ended && !over.aborted; ) {
      await this.#visit.seen();
      // A browser opens only six connections to a host, so a tab out of sight gives up its own.
      const hidden = new AbortController();
      document.addEventListener('visibilitychange', () => hidden.abort(), { signal: hidden.signal });
      try {
        await this.#read(AbortSignal.any([over, hidden.signal]));
      } catch (error) {
        if (over.aborted || hidden.signal.aborted) continue;
        const problem = Problem.of(error);
        this.#failure = problem.status ? problem.message : 'The output was cut off. Reconnecting.';
        this.#ended = problem.status >= 400 && problem.status < 500;
        this.#visit.redraw();
        await new Promise(resolve => setTimeout(resolve, pause));
        pause = Math.min(pause * 2, 15_000);
      } finally {
        hidden.abort();
      }
    }
  }

  /** @param {AbortSignal} signal */
  async #read(signal) {
    const reader = (await request(`${this.#path}&follow=true`, { signal })).body?.getReader();
    const decoder = new TextDecoder();
    // The daemon sends the stream from its start each time.
    this.#tail = this.#failure = '';
    this.#size = 0;
    this.#cut = false;
    while (reader && !this.#ended) {
      this.#paintSoon();
      const { done, value } = await reader.read();
      this.#size += value?.length ?? 0;
      this.#tail += decoder.decode(value, { stream: !done });
      this.#cut ||= this.#tail.length > mostCharacters;
      this.#tail = this.#tail.slice(-mostCharacters);
      this.#ended = done;
    }
    this.#ended = true;
    this.#paintSoon();
  }

  #paintSoon() {
    if (this.#painting) return;
    this.#painting = true;
    setTimeout(() => {
      this.#painting = false;
      const pane = this.#pane;
      const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
      const text = plain(this.#tail);
      // Appending keeps a selection.
      if (text.startsWith(this.#text.data)) this.#text.appendData(text.slice(this.#text.length));
      else this.#text.data = text;
      pane.dataset.empty = text ? '' : this.#ended ? 'Nothing was written.' : 'Nothing has been written yet.';
      this.#visit.redraw();
      if (atEnd) pane.scrollTop = pane.scrollHeight;
    }, 100);
  }

  async #download() {
    try {
      await save(this.#path, this.#file);
    } catch (error) {
      this.#failure = Problem.of(error).message;
      this.#visit.redraw();
    }
  }

  view() {
    return [
      this.#failure && notice('bad', this.#failure),
      this.#pane,
      h('div', { class: 'pager', key: 'about' },
        h('span', 'quiet', `Attempt ${this.attempt} · ${bytes(this.#size)}`, this.#cut && ', of which this is the end', !this.#ended && ' · following'),
        h('button', { class: 'button', onclick: () => this.#download() }, 'Download')),
    ];
  }
}
