// Where a Client's servers are, and how it proves itself to them.
"use strict";

const dns = require("node:dns/promises");
const net = require("node:net");
const path = require("node:path");
const { RxHashError, invalid } = require("./errors.js");
const read = require("./items.js");

/** @import { ClientOptions, TlsOptions } from "./index.js" */

/**
 * @typedef {{text: string, target: string, host: string, port?: number}} Address
 *   The target is as gRPC wants it. A Unix socket has the host "localhost", and no port.
 * @typedef {{addresses: Address[], tls?: ReturnType<typeof readTls>, token?: string,
 *   timeoutMs: number, retryForMs: number}} ClientSettings
 */

const loopback = new net.BlockList();
loopback.addSubnet("127.0.0.0", 8);
loopback.addAddress("::1", "ipv6");

/** @param {Address} address */
function isLocal({ host }) {
  return net.isIP(host) ? loopback.check(host, net.isIPv6(host) ? "ipv6" : "ipv4") : host.toLowerCase() === "localhost";
}

/** @param {string} text @returns {Address} */
function readAddress(text) {
  if (/^unix:./.test(text)) return { text, target: `unix:${path.resolve(text.slice(5))}`, host: "localhost" };
  const [, name, ipv6, port] = /^(?:([\w.-]+)|\[([\da-f:.]+)\]):(\d{1,5})$/i.exec(text) ?? [];
  if (!(name || net.isIPv6(ipv6)) || Number(port) < 1 || Number(port) > 65535) {
    throw invalid(`server ${JSON.stringify(text)} is not HOST:PORT or unix:PATH`);
  }
  return { text, target: `dns:${text}`, host: name ?? ipv6, port: Number(port) };
}

/**
 * One address for each server that a name stands for now. An IPv4 and an IPv6 address are taken to be one server's.
 * @param {Address} address @returns {Promise<Address[]>}
 */
async function eachServer(address) {
  if (address.port === undefined || net.isIP(address.host)) return [address];
  const found = await dns.lookup(address.host, { all: true }).catch((error) => {
    throw new RxHashError("unavailable", `cannot resolve ${address.host}: ${error.code}`);
  });
  const hosts = [...new Set(found.map((entry) => entry.address))];
  const [ipv4, ipv6] = [hosts.filter(net.isIPv4), hosts.filter(net.isIPv6).map((host) => `[${host}]`)];
  const servers = (ipv4.length >= ipv6.length ? ipv4 : ipv6).map((host) => `${host}:${address.port}`);
  return servers.length === 1 ? [address] : servers.map((text) => ({ ...address, text, target: `dns:${text}` }));
}

/** gRPC would report a faulty one as a failed connection. @param {string} name @param {string | Uint8Array | undefined} pem @param {string} kind */
function readPem(name, pem, kind) {
  if (pem === undefined) return null;
  const text = Buffer.from(pem);
  if (!text.includes(`${kind}-----`))
    throw invalid(`tls.${name} must be the text of a ${kind.toLowerCase()} in PEM form`);
  return text;
}

/** @param {TlsOptions} tls */
function readTls({ ca, cert, key, serverName, ...unknown }) {
  read.nothingElse(unknown);
  if ((cert === undefined) !== (key === undefined)) throw invalid("mutual TLS needs both a certificate and its key");
  return {
    ca: readPem("ca", ca, "CERTIFICATE"),
    key: readPem("key", key, "PRIVATE KEY"),
    cert: readPem("cert", cert, "CERTIFICATE"),
    serverName,
  };
}

/** @param {string} token @param {Address[]} addresses @param {boolean} mayLeaveMachine */
function checkToken(token, addresses, mayLeaveMachine) {
  if (typeof token !== "string") throw new TypeError("token must be a string");
  if (!/^[!-~]+$/.test(token)) throw invalid("the token is empty, or has a character that is not printable ASCII");
  const remote = addresses.find((address) => !isLocal(address));
  if (remote && !mayLeaveMachine) {
    throw invalid(
      `without TLS, the token would cross the network to ${remote.text} in the clear; ` +
        "use TLS, or on a network that you trust give allowInsecure: true",
    );
  }
}

/** @param {string | string[]} servers @param {ClientOptions} options @returns {ClientSettings} */
function readSettings(
  servers,
  { tls = false, token, allowInsecure = false, timeoutMs, retryForMs = 60_000, ...unknown },
) {
  read.nothingElse(unknown);
  const addresses = (typeof servers === "string" ? servers.split(",") : servers).map((it) => readAddress(it.trim()));
  if (addresses.length === 0) throw invalid("no server is named");
  if (token !== undefined) checkToken(token, addresses, read.flag("allowInsecure", allowInsecure) || Boolean(tls));
  return {
    addresses,
    tls: tls ? readTls(tls === true ? {} : tls) : undefined,
    token,
    timeoutMs: read.timeout(timeoutMs),
    retryForMs: read.integer("retryForMs", retryForMs, 0, Number.MAX_SAFE_INTEGER),
  };
}

module.exports = { eachServer, readSettings };
