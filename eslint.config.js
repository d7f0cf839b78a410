"use strict";

const js = require("@eslint/js");

module.exports = [
  { ignores: ["build*/", "**/.*/"] },
  js.configs.recommended,
  {
    rules: {
      curly: ["error", "multi-line"],
      eqeqeq: "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { files: ["eslint.config.js", "runtime/*/*.js"], languageOptions: { sourceType: "commonjs" } },
  {
    files: ["tests/*.mjs"],
    languageOptions: { globals: { AbortController: false, console: false, process: false, URL: false } },
  },
  // tsc checks these files' names against Node's own declarations.
  { files: ["runtime/*/*.{js,mjs}"], rules: { "no-undef": "off" } },
];
