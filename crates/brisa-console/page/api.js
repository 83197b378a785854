// Requests to the console's API.

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem('token'),
  set: text => sessionStorage.setItem('token', text),
};

// On a cluster, the partition that the page shows.
export const scope = {};

export async function request(path, query = {}, signal = AbortSignal.timeout(15000)) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  if (scope.partition) query = { ...query, partition: scope.partition };
  const address = `api/${path.map(encodeURIComponent).join('/')}?${new URLSearchParams(query)}`;
  const response = await fetch(address, { headers, signal });
  if (!response.ok) throw new Refused(response.status, (await response.json()).error);
  return response;
}

// A number that JavaScript would round keeps its digits, where the browser can do that.
function keepDigits(_, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context ? JSON.rawJSON(context.source) : value;
}

export async function get(path, query) {
  return JSON.parse(await (await request(path, query)).text(), keepDigits);
}
