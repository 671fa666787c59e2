// The button that holds or releases a task or a job.

import { call } from '../api.js';
import { actionButton } from './dialog.js';

/**
 * @param {string} path Below /v1/.
 * @param {boolean} held Whether it is now.
 * @param {() => void} refresh
 */
export function holdButton(path, held, refresh) {
  const change = () => call(path, { method: 'PATCH', body: { held: !held } }).then(refresh);
  return held
    ? actionButton('Release', 'It will take its place in line again.', change)
    : actionButton('Hold', 'What has not started will wait until it is released.', change);
}
