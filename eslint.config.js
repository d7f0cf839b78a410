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
    files: ["tests/support/*.mjs"],
    languageOptions: { globals: { AbortController: false, console: false, process: false, URL: false } },
  },
  // tsc checks these files' names against Node's or the browser's own declarations.
  { files: ["runtime/*/*.{js,mjs}", "dashboard/*.js"], rules: { "no-undef": "off" } },
  // What comes from a sandbox must stay text.
  {
    files: ["dashboard/*.js"],
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"].map((property) => ({ property })),
      ],
    },
  },
];
