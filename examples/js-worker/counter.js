#!/usr/bin/env node
// A worker for Node 18 or later, with no dependencies: a counter that keeps its total in a secure file.
//
//   appkinetics app add --bundle-id com.example.counter --provides com.example.count --worker -- node counter.js
//   appkinetics call --as com.example.shell com.example.count add 2
//   appkinetics call --as com.example.shell com.example.count countdown 3 --stream
//
// Standard output is for the protocol, so log with console.error. docs/reference/workers.md has every operation.
"use strict";

const readline = require("node:readline");

const waiting = new Map();
let lastID = 0;

function write(message) {
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
}

// Runs one of the app's operations. It rejects with the JSON-RPC error.
function run(method, params) {
  return new Promise((resolve, reject) => {
    lastID += 1;
    waiting.set(lastID, { resolve, reject });
    write({ id: lastID, method, params });
  });
}

async function loadTotal() {
  try {
    const contents = await run("files.read", { path: "total" });
    return Number(Buffer.from(contents.$base64, "base64").toString());
  } catch (error) {
    if (error.data?.name === "fileNotFound") return 0;
    throw error;
  }
}

// Requests run side by side, so each change waits for the one before it.
let lastChange = Promise.resolve();

function add(amount) {
  const change = lastChange.then(async () => {
    const total = (await loadTotal()) + amount;
    await run("files.write", { path: "total", data: String(total) });
    return total;
  });
  lastChange = change.catch(() => {});
  return change;
}

// A yield is answered once the reader has room, and fails once the caller has gone.
async function countdown(start, id) {
  for (let left = start; left > 0; left -= 1) {
    await run("yield", { request: id, params: left });
  }
  return null;
}

const methods = new Map([
  ["add", add],
  ["countdown", countdown],
]);

async function answer(id, request) {
  try {
    const method = methods.get(request.method);
    if (!method) throw { code: -32601, message: "The methods are add and countdown." };
    if (!Number.isInteger(request.params)) throw { code: -32602, message: "Give a whole number." };
    write({ id, result: { params: await method(request.params, id) } });
  } catch (error) {
    write({ id, error: { code: error.code, message: error.message, data: error.data } });
  }
}

// The process ends with its input.
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const message = JSON.parse(line);
  if (message.method === "request") {
    answer(message.id, message.params);
  } else if (message.method === undefined && waiting.has(message.id)) {
    const { resolve, reject } = waiting.get(message.id);
    waiting.delete(message.id);
    if (message.error) {
      reject(message.error);
    } else {
      resolve(message.result);
    }
  }
});
