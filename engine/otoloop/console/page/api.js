// The documented interface, and the only code that talks to the server.

const token = new URLSearchParams(location.search).get("token") ?? "";

export const link = (path) => `${path}?token=${encodeURIComponent(token)}`;

export const socket = (path) => new WebSocket(`ws://${location.host}${link(`/api/${path}`)}`);

async function request(path, options) {
  const headers = { Authorization: `Bearer ${token}` };
  const reply = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("otoloop cannot be reached, so this may not have been done.");
  });
  const data = await reply.json().catch(() => ({ error: `otoloop failed (${reply.status}).` }));
  if (!reply.ok) throw new Error(data.error);
  return data;
}

export const get = (path) => request(path);

export const post = (path, body = {}) =>
  request(path, { method: "POST", body: JSON.stringify(body) });

export const upload = (path, file, query) =>
  request(`${path}?${new URLSearchParams(query)}`, { method: "POST", body: file });

export const change = (name, value, ear = null) => post("change", { name, value, ear });
