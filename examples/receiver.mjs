// A webhook receiver with Node's standard library alone.
//
//   SYNAPSEA_WEBHOOK_SECRET=whsec_… PORT=3000 node receiver.mjs

import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";

const TOLERANCE_SECONDS = 300;
const MAX_BODY = 64 * 1024;

const secret = process.env.SYNAPSEA_WEBHOOK_SECRET ?? "";
if (!secret) throw new Error("set SYNAPSEA_WEBHOOK_SECRET");

/** @typedef {{id: string, type: string, data: {email_id: string, to: string[], sequence: number}}} MailEvent */

// In your application these are two tables, changed in one transaction before you answer.
/** @type {Set<string>} */
const seen = new Set();
/** @type {Map<string, MailEvent>} */
const latest = new Map();

/**
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @param {Buffer} body The bytes as they came: JSON that was parsed and written again has another signature.
 * @returns {boolean}
 */
function isAuthentic(headers, body) {
  const timestamp = String(headers["x-synapsea-timestamp"]);
  const isFresh = Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS;
  const digest = createHmac("sha256", secret).update(`${timestamp}.`).update(body).digest("hex");
  const expected = Buffer.from(`v1=${digest}`);
  const given = Buffer.from(String(headers["x-synapsea-signature"]));
  return isFresh && given.length === expected.length && timingSafeEqual(given, expected);
}

/**
 * Keeps each recipient's newest event, however often and in whatever order events come.
 * @param {MailEvent} event
 * @returns {"repeat" | "late" | "applied"}
 */
function record(event) {
  if (seen.has(event.id)) return "repeat";
  seen.add(event.id);
  const newer = event.data.to
    .map((address) => `${event.data.email_id} ${address}`)
    .filter((recipient) => event.data.sequence > (latest.get(recipient)?.data.sequence ?? 0));
  for (const recipient of newer) latest.set(recipient, event);
  return newer.length > 0 ? "applied" : "late";
}

const server = createServer((request, response) => {
  const length = Number(request.headers["content-length"]);
  if (Number.isNaN(length) || length > MAX_BODY) {
    response.writeHead(413, { connection: "close" }).end("the length is missing or too large");
    return;
  }
  /** @type {Buffer[]} */
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    const body = Buffer.concat(chunks);
    // During a rotation, a 401 makes Synapsea try the other secret at once.
    if (!isAuthentic(request.headers, body)) {
      response.writeHead(401).end("wrong signature or timestamp");
      return;
    }
    /** @type {MailEvent} */
    const event = JSON.parse(body.toString());
    const outcome = record(event);
    console.log(outcome, event.id, event.type);
    response.end(outcome);
  });
});

server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
