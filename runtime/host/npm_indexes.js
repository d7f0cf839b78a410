// Runs on the host: prints the registries that its npm would use, for the gateway.
"use strict";

const { execFileSync } = require("node:child_process");
const { existsSync, readFileSync } = require("node:fs");
const { rootCertificates } = require("node:tls");

/** @typedef {Record<string, string | undefined>} Settings */

/**
 * @param {string | undefined} file
 * @returns {string}
 */
function textOf(file) {
  return file && existsSync(file) ? readFileSync(file, "utf8") : "";
}

/**
 * npm never prints a secret, so those are read from the files that it names.
 * @param {string | undefined} file
 * @returns {Settings}
 */
function settingsIn(file) {
  const text = textOf(file).replace(/\$\{([^}?]+)\??\}/g, (_, name) => process.env[name] ?? "");
  const lines = text.matchAll(/^\s*([^\s;#=]+)[ \t]*=[ \t]*(["']?)(.*?)\2(?:[ \t]+[;#].*|[ \t]*)$/gm);
  return Object.fromEntries([...lines].map(([, key, , value]) => [key, value]));
}

/** @returns {Settings} */
function settingsInEnvironment() {
  const given = Object.entries(process.env).filter(([name]) => /^npm_config_/i.test(name));
  const keyOf = (/** @type {string} */ key) => (key.startsWith("//") ? key : key.toLowerCase());
  return Object.fromEntries(given.map(([name, value]) => [keyOf(name.slice("npm_config_".length)), value]));
}

/**
 * The credentials of the longest path that leads to the registry.
 * @param {string} url
 * @param {Settings} settings
 * @returns {string | undefined}
 */
function authorization(url, settings) {
  const { host, pathname } = new URL(url);
  let place = `//${host}${pathname.replace(/\/?$/, "/")}`;
  for (; place !== "//"; place = place.replace(/([^/]+|\/)$/, "")) {
    const [token, pair, user, password] = ["_authToken", "_auth", "username", "_password"].map(
      (key) => settings[`${place}:${key}`],
    );
    if (token || pair) {
      return token ? `Bearer ${token}` : `Basic ${pair}`;
    }
    if (user && password) {
      return `Basic ${Buffer.from(`${user}:${Buffer.from(password, "base64")}`).toString("base64")}`;
    }
  }
  return undefined;
}

const listed = JSON.parse(execFileSync("npm", ["config", "list", "--json"], { encoding: "utf8" }));
const written = { ...settingsIn(listed.globalconfig), ...settingsIn(listed.userconfig), ...settingsInEnvironment() };

// A URL with a password in it is listed with stars, or not at all.
const registries = Object.keys({ ...listed, ...written }).filter((key) => /^(@[^:]+:)?registry$/.test(key));
const indexes = registries.map((key) => {
  const url = listed[key] && !listed[key].includes("***") ? listed[key] : written[key];
  return { url, scope: key.match(/^@[^:]+/)?.[0], authorization: authorization(url, written) };
});

const chosen = textOf(listed.cafile) || [listed.ca ?? []].flat().join("\n");
const extra = textOf(process.env.NODE_EXTRA_CA_CERTS);
const ca = chosen || (extra ? [...rootCertificates, extra].join("\n") : undefined);
process.stdout.write(JSON.stringify({ indexes, ca }));
