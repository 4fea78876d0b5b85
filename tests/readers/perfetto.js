// node perfetto.js UI_FOLDER TRACE SQL...: prints each query's rows, all as one JSON list.
// It runs Perfetto's own trace_processor, as built into WebAssembly for the UI in that folder.
const fs = require("fs"), path = require("path"), vm = require("vm");
const [ui, trace, ...queries] = process.argv.slice(2);

// Just enough protobuf for trace_processor's RPC.
/** @param {number} n @returns {Buffer} */
function varint(n) {
  const bytes = [];
  for (; n > 127; n = Math.floor(n / 128)) bytes.push((n % 128) | 128);
  return Buffer.from([...bytes, n]);
}
/** @type {(tag: number, b: Buffer) => Buffer} */
const bytesField = (tag, b) => Buffer.concat([varint(tag * 8 + 2), varint(b.length), b]);
/** @type {(tag: number, n: number) => Buffer} */
const intField = (tag, n) => Buffer.concat([varint(tag * 8), varint(n)]);
/** @param {Buffer} b @param {{at: number}} cursor @returns {bigint} */
function readVarint(b, cursor) {
  let value = 0n, shift = 0n, byte;
  do {
    byte = b[cursor.at++];
    value |= BigInt(byte & 127) << shift;
    shift += 7n;
  } while (byte & 128);
  return value;
}
/** @param {Buffer} b @returns {Record<number, any[]>} each field's values */
function decode(b) {
  const cursor = { at: 0 }, fields = {};
  while (cursor.at < b.length) {
    const key = Number(readVarint(b, cursor)), wire = key & 7;
    let value;
    if (wire == 0) value = readVarint(b, cursor);
    else {
      const length = wire == 2 ? Number(readVarint(b, cursor)) : wire == 1 ? 8 : 4;
      value = b.subarray(cursor.at, (cursor.at += length));
    }
    (fields[key >> 3] ??= []).push(value);
  }
  return fields;
}
/** @param {Record<number, any[]>} batch @returns {string[]} each cell as JSON */
function cellsOf(batch) {
  const joined = (tag) => Buffer.concat(batch[tag] ?? []);
  const ints = joined(2), floats = joined(3), strings = joined(5).toString().split("\0");
  const cursor = { at: 0 };
  let float = 0, string = 0;
  return [...joined(1)].map((type) =>
    type == 2 ? String(BigInt.asIntN(64, readVarint(ints, cursor)))
    : type == 3 ? JSON.stringify(floats.readDoubleLE(8 * float++))
    : type == 4 ? JSON.stringify(strings[string++]) : "null");
}
/** @param {unknown} message @returns {never} */
function fail(message) {
  console.error(String(message));
  process.exit(1);
}

// The engine expects to be a web worker.
const worker = {
  console, setTimeout, clearTimeout, TextDecoder, TextEncoder, performance, URL, Uint8Array,
  crypto: require("crypto").webcrypto, WorkerGlobalScope: function () {}, importScripts() {},
  location: { href: "file:///" },
  XMLHttpRequest: class {
    open(_, url) { this.url = url; }
    send() { this.response = fs.readFileSync(path.join(ui, path.basename(this.url))); }
  },
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(path.join(ui, "engine_bundle.js"), "utf8"), worker);

setTimeout(() => {
  let replies = [], sequence = 0;
  const port = { postMessage: (data) => replies.push(Buffer.from(data)) };
  worker.onmessage({ data: port });
  /** @param {number} method @param {Buffer} args @returns {Record<number, any[]>[]} */
  function rpc(method, args = Buffer.alloc(0)) {
    replies = [];
    const call = Buffer.concat([intField(1, sequence++), intField(2, method), args]);
    port.onmessage({ data: new Uint8Array(bytesField(1, call)) });
    return decode(Buffer.concat(replies))[1].map(decode);
  }
  const APPEND = 1, FINALIZE = 2, QUERY = 3;
  const error = decode(rpc(APPEND, bytesField(101, fs.readFileSync(trace)))[0][201][0])[1];
  if (error) fail(error);
  rpc(FINALIZE);
  const answers = queries.map((sql) => {
    let columns = [], cells = [];
    for (const reply of rpc(QUERY, bytesField(103, bytesField(1, Buffer.from(sql))))) {
      const result = decode(reply[203][0]);
      if (result[2]) fail(`${result[2]}\n${sql}`);
      if (result[1]) columns = result[1].map(String);
      for (const batch of result[3] ?? []) cells = cells.concat(cellsOf(decode(batch)));
    }
    const rows = [];
    for (let i = 0; i < cells.length; i += columns.length)
      rows.push(`[${cells.slice(i, i + columns.length)}]`);
    return `[${rows}]`;
  });
  console.log(`[${answers}]`);
}, 0);
