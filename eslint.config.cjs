// The rules for the page's scripts. `cargo xtask lint-scripts` runs ESLint with them.
const { configs } = require("@eslint/js");

module.exports = [
  // These are older than the checks.
  { ignores: ["basics.js", "charts.js", "page.js", "tables.js"].map((file) => `plugins/summary/src/html/${file}`) },
  configs.recommended,
  {
    languageOptions: { sourceType: "script" },
    rules: {
      // The scripts share one scope, which tsc sees whole and ESLint a file at a time.
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      // A program's text must never be parsed as markup.
      "no-restricted-properties": ["error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
  },
];
